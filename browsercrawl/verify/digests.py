"""Verification of WARC-Block-Digest and WARC-Payload-Digest."""

import hashlib
from base64 import b32encode, b64encode, urlsafe_b64encode
from collections import deque
from collections.abc import Iterable, Iterator

from browsercrawl.archive.reader import Capture
from browsercrawl.warc.records import WarcRecord
from browsercrawl.warc.streams import iter_chunks

_ALGORITHMS = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")


def _get_algorithm(digest: str) -> str:
    return digest.partition(":")[0].lower().replace("-", "")


def has_unsupported_digest(record: WarcRecord) -> bool:
    digests = filter(None, map(record.warc_headers.get, ("warc-block-digest", "warc-payload-digest")))
    return any(_get_algorithm(digest) not in _ALGORITHMS for digest in digests)


def digest_matches(expected_digest: str, data: Iterable[bytes]) -> bool:
    """`expected_digest` has the form `algorithm:value`, with the value in hex, base32 or base64."""
    algorithm, text = _get_algorithm(expected_digest), expected_digest.partition(":")[2]
    if algorithm not in _ALGORITHMS:
        return False
    hasher = hashlib.new(algorithm)
    for chunk in data:
        hasher.update(chunk)
    digest, value = hasher.digest(), text.rstrip("=").encode()
    return (
        value.lower() == hasher.hexdigest().encode()
        or value.upper() == b32encode(digest).rstrip(b"=")
        or value in (b64encode(digest).rstrip(b"="), urlsafe_b64encode(digest).rstrip(b"="))
    )


def find_mismatched_digest(record: WarcRecord) -> str | None:
    """Returns "block digest" or "payload digest", or None if each matches or is not supported."""
    block_digest = record.warc_headers.get("warc-block-digest")
    if _get_algorithm(block_digest) in _ALGORITHMS and not digest_matches(block_digest, record.iter_block()):
        return "block digest"
    if not block_digest:
        deque(record.iter_block(), maxlen=0)  # raises if the record is truncated, as in an ARC file
    payload_digest = record.warc_headers.get("warc-payload-digest")
    has_complete_payload = record.type != "revisit" and not record.warc_headers.get("warc-segment-number")
    if not (has_complete_payload and _get_algorithm(payload_digest) in _ALGORITHMS):
        return None
    # Tools disagree on whether the payload includes chunk framing.
    payloads = record.iter_payload(), _iter_unframed_payload(record)
    return None if any(digest_matches(payload_digest, payload) for payload in payloads) else "payload digest"


def _iter_unframed_payload(record: WarcRecord) -> Iterator[bytes]:
    with Capture(record, "GET", lambda revisit: revisit).open(raw=True) as body:
        yield from iter_chunks(body)

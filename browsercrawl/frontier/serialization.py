"""Encodes URL keys, path decisions, links and results for storage."""

import json
import re
import zlib
from collections.abc import Hashable, Iterable
from dataclasses import asdict
from functools import lru_cache
from hashlib import blake2b

from browsercrawl.model import ActionEvidence, Hop, Link, Outcome, PageResult, Verdict
from browsercrawl.policy.discovery_path import DiscoveryPath, PathDecision, SeedOptions

_LONG_LINK_RUN = re.compile(Hop.LINK + "{10,}")
_RUN_LENGTH = re.compile(r"\d+")
_encode_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def make_url_key(url: str, namespace: str = "") -> str:
    """Return a short hash. Keys of one host share a prefix, so a page's links touch few index pages."""
    host = zlib.crc32(url.split("/", 3)[2].encode())
    return f"{host:08x}{blake2b(f'{namespace} {url}'.encode(), digest_size=10).hexdigest()}"


def make_exact_key(url: str) -> str:
    """Return the key of `url` without canonicalization."""
    return make_url_key(url, "exact")


def make_sitemap_key(url: str) -> str:
    return make_url_key(url, "sitemap")


def encode_decisions(decisions: list[PathDecision]) -> str:
    items = [
        _encode_decision(
            path.via,
            path.hop_path,
            path.cookie_key,
            path.action,
            path.hops_outside,
            path.seed_options,
            path.is_seed,
            verdict.allowed,
            verdict.reason,
        )
        for path, verdict in decisions
    ]
    return f"[{','.join(items)}]"


@lru_cache(maxsize=16)  # a page's links differ only in their URLs, which are stored separately
def _encode_decision(
    via: str | None, hop_path: str, cookie_key: str, action: str | None, *other_fields: Hashable
) -> str:
    fields = (via, _compress_hop_path(hop_path), *other_fields)
    optional = (cookie_key, action) if action else (cookie_key,) if cookie_key else ()
    return _encode_json((*fields, *optional))


def decode_decisions(url: str, encoded: str) -> list[PathDecision]:
    return [
        PathDecision(
            DiscoveryPath(
                url,
                via,
                _expand_hop_path(hop_path),
                hops_outside,
                SeedOptions(*seed_options),
                is_seed,
                *_decode_optional_fields(*optional),
            ),
            Verdict(allowed, reason),
        )
        for via, hop_path, hops_outside, seed_options, is_seed, allowed, reason, *optional in json.loads(
            encoded
        )
    ]


def _decode_optional_fields(
    cookie_key: str = "", action: str | None = None
) -> tuple[str, ActionEvidence | None]:
    return cookie_key, ActionEvidence(action) if action else None


def _compress_hop_path(hop_path: str) -> str:
    """Run-length encode link hops. Otherwise a long pagination would need quadratic space."""
    return _LONG_LINK_RUN.sub(lambda run: str(len(run[0])), hop_path)


def _expand_hop_path(encoded: str) -> str:
    return _RUN_LENGTH.sub(lambda count: Hop.LINK * int(count[0]), encoded)


def encode_links(links: Iterable[Link]) -> bytes:
    """Action links are omitted: their decisions hold the evidence, which no better path overrides."""
    return zlib.compress("\n".join(link.hop + link.url for link in links if not link.action).encode(), 1)


def decode_links(encoded: bytes) -> list[Link]:
    return [Link(line[1:], Hop(line[0])) for line in zlib.decompress(encoded).decode().split("\n") if line]


def encode_result(result: PageResult) -> str:
    return _encode_json(asdict(result))


def decode_result(encoded: str) -> PageResult:
    fields = json.loads(encoded)
    return PageResult(**fields | {"outcome": Outcome(fields["outcome"])})

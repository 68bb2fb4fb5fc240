"""Identifies request bodies, to distinguish POST requests to the same URL.

Replay tools use a query string that is truncated and loses structure. The request digest is exact.
Modules that only request bodies need are imported on use, to keep `ls` and `cat` fast.
"""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote_plus, urlencode

from browsercrawl.warc.streams import chunks_to_stream

if TYPE_CHECKING:
    from email.message import Message

MAX_REQUEST_BODY_BYTES = 1 << 20  # only this prefix of a body is parsed
MAX_QUERY_LENGTH = 4096  # as in pywb
FORM_TYPE = "application/x-www-form-urlencoded"
JSON_TYPES = ("application/json", "text/plain")


def encode_body_as_query(method: str, content_type: str, body: bytes) -> str:
    if method not in ("POST", "PUT") or not body:
        return ""
    try:
        query = _encode_structured_body(content_type, body[:MAX_REQUEST_BODY_BYTES])
    except ValueError, RecursionError:
        query = "" if content_type.startswith("application/json") else None
    if query is None:
        query = "__wb_post_data=" + base64.b64encode(body[:MAX_QUERY_LENGTH]).decode()
    return query[:MAX_QUERY_LENGTH]


def encode_unnamed_values(content_type: str, body: bytes) -> str:
    """ReplayWeb.page's query for a JSON body with values that have no name, such as `[2]`. Otherwise empty.

    pywb omits such values, as `encode_body_as_query` does.
    """
    with suppress(ValueError, RecursionError):
        leaves = list(_iter_json_leaves("", json.loads(body))) if content_type.startswith(JSON_TYPES) else []
        if not all(name for name, _ in leaves):
            return urlencode(list(_number_repeated_names(leaves)))[:MAX_QUERY_LENGTH]
    return ""


def make_lookup_url(url: str, method: str, query: str) -> str:
    """Return the URL from which a request's index key is computed."""
    if method == "GET":
        return url
    return f"{url}{'&' if '?' in url else '?'}__wb_method={method}{'&' if query else ''}{query}"


def _encode_structured_body(content_type: str, body: bytes) -> str | None:
    if content_type.startswith(FORM_TYPE):
        return unquote_plus(body.decode())
    if content_type.startswith(JSON_TYPES):
        leaves = (leaf for leaf in _iter_json_leaves("", json.loads(body)) if leaf[0])
        return urlencode(list(_number_repeated_names(leaves)))
    if parts := split_multipart(content_type, body):
        named_parts = ((str(part.get_param("name", "", "content-disposition")), part) for part in parts)
        return urlencode([(name, part.get_payload(decode=True)) for name, part in named_parts])
    return None


def split_multipart(content_type: str, body: bytes) -> list[Message]:
    from email.parser import BytesParser

    if not (content_type.startswith("multipart/") and "boundary=" in content_type):
        return []
    form = BytesParser().parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
    return [part for part in form.walk() if not part.is_multipart()]


def _iter_json_leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _iter_json_leaves(key, child)
    elif isinstance(value, list):
        for child in value:
            yield from _iter_json_leaves(name, child)
    elif isinstance(value, float) and value.is_integer():
        yield name, str(int(value))  # JavaScript serializes 2.0 as 2
    else:
        yield name, value if isinstance(value, str) else json.dumps(value)


def _number_repeated_names(leaves: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    name_counts: Counter[str] = Counter()
    for name, value in leaves:
        name_counts[name] += 1
        yield (name if name_counts[name] == 1 else f"{name}.{name_counts[name]}_"), value


def compute_request_digest(content_type: str, chunks: Iterable[bytes]) -> str:
    """Hash a request body, ignoring JSON whitespace, escaping and the multipart boundary."""
    import hashlib

    stream = chunks_to_stream(chunks)
    start = stream.read(MAX_REQUEST_BODY_BYTES)
    digest = hashlib.sha256(b"bytes " + start)
    if len(start) < MAX_REQUEST_BODY_BYTES:
        with suppress(ValueError, RecursionError, ArithmeticError):
            if fields := _parse_fields(content_type, start):
                digest = hashlib.sha256(f"fields {fields!a}".encode())
    while chunk := stream.read(MAX_REQUEST_BODY_BYTES):
        digest.update(chunk)
    return digest.hexdigest()[:32]


def _parse_fields(content_type: str, body: bytes) -> object:
    from decimal import Decimal

    if content_type.startswith(FORM_TYPE):
        return parse_qsl(body.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
    if content_type.startswith(JSON_TYPES):
        return [json.loads(body, object_pairs_hook=tuple, parse_float=Decimal)]
    parts = split_multipart(content_type, body)
    return [(list(part.raw_items()), part.get_payload(decode=True)) for part in parts]


def guess_content_types(body: bytes) -> list[str]:
    """Return one content type for each encoding with which `body` could have been indexed."""
    content_types = [JSON_TYPES[0], FORM_TYPE, "application/octet-stream"]
    if body.startswith(b"--"):
        boundary = body[2:].partition(b"\n")[0].strip().decode(errors="replace")
        content_types.append(f'multipart/form-data; boundary="{boundary}"')
    return content_types

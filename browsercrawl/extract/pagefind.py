"""URL extraction from a Pagefind search index, of which each query loads different files."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress

import cbor2

from browsercrawl.extract.references import MAX_DOCUMENT_BYTES, resolve_embed_urls
from browsercrawl.util.urls import split_url

_ENTRY_NAME = "pagefind-entry.json"
_LIBRARY_NAME = "pagefind.js"
_INTERFACE_NAME = re.compile(r"pagefind-(\w+-)?ui\.js")
_SIGNATURE = b"pagefind_dcd"
_GZIP_MAGIC = b"\x1f\x8b"


def _get_file_name(url: str) -> str:
    return split_url(url).path.rpartition("/")[2]


def is_pagefind_file(url: str) -> bool:
    """Whether the file at `url` leads to further files of an index."""
    name = _get_file_name(url)
    return (
        name in (_ENTRY_NAME, _LIBRARY_NAME)
        or name.endswith(".pf_meta")
        or bool(_INTERFACE_NAME.fullmatch(name))
    )


def find_pagefind_references(body: bytes, url: str) -> list[str]:
    """A malformed file yields the references that precede the error."""
    references: list[str] = []
    with suppress(
        ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error, cbor2.CBORError
    ):
        references.extend(_find_references(body, _get_file_name(url)))
    return resolve_embed_urls(references, url)


def _find_references(body: bytes, name: str) -> Iterator[str]:
    if name == _LIBRARY_NAME:
        # The library appends the time, and ReplayWeb.page matches that only to a URL with a query.
        yield f"{_ENTRY_NAME}?ts=0"
        if b"pagefind-worker.js" in body:
            yield "pagefind-worker.js"
    elif name == _ENTRY_NAME:
        for language in json.loads(body)["languages"].values():
            yield f"pagefind.{language['hash']}.pf_meta"
            yield f"wasm.{language.get('wasm') or 'unknown'}.pagefind"
    elif name.endswith(".pf_meta"):
        if body.startswith(_GZIP_MAGIC):
            body = zlib.decompressobj(wbits=31).decompress(body, MAX_DOCUMENT_BYTES)
        _, pages, chunks, filters, *_ = cbor2.loads(body.removeprefix(_SIGNATURE))
        yield from (f"index/{chunk[2]}.pf_index" for chunk in chunks)
        yield from (f"filter/{entry[1]}.pf_filter" for entry in filters)
        yield from (f"fragment/{page[0]}.pf_fragment" for page in pages)
    else:
        yield _LIBRARY_NAME

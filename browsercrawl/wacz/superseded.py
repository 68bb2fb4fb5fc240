"""Removes the index lines of failed captures that a better capture of the same request supersedes.

ReplayWeb.page and pywb select the capture nearest in time, even if it is truncated or a 503.
"""

from collections import defaultdict
from collections.abc import Iterator
from http import HTTPStatus
from typing import BinaryIO

from browsercrawl.policy.page_evaluation import is_transient_status
from browsercrawl.warc.cdxj import CdxjEntry


def iter_current_lines(index_file: BinaryIO) -> Iterator[bytes]:
    """Yield the lines of `index_file`, which need not be sorted, except those of superseded captures."""

    def iter_lines() -> Iterator[bytes]:
        index_file.seek(0)
        return iter(index_file)

    failures: dict[tuple[str, str, str], set[CdxjEntry]] = defaultdict(set)
    for entry in filter(_is_failure, map(CdxjEntry.parse, iter_lines())):
        failures[_get_request_key(entry)].add(entry)
    superseded: set[CdxjEntry] = set()
    for entry in map(CdxjEntry.parse, iter_lines() if failures else ()):
        if (candidates := failures.get(_get_request_key(entry))) and not _is_failure(entry):
            superseded |= {failure for failure in candidates if _supersedes(entry, failure)}
            candidates -= superseded
    # Replay tools find a revisit's original by URL, so another URL's error would get the repaired body.
    removed_originals = {(entry.digest, entry.status) for entry in superseded if not entry.is_revisit}
    for candidates in failures.values():
        superseded.update(
            entry
            for entry in candidates
            if entry.is_revisit and (entry.digest, entry.status) in removed_originals
        )
    removed_lines = {entry.serialize() for entry in superseded}
    yield from (line for line in iter_lines() if line not in removed_lines)


def _get_request_key(entry: CdxjEntry) -> tuple[str, str, str]:
    return entry.method, entry.url, entry.request_digest


def _is_failure(entry: CdxjEntry) -> bool:
    return not entry.is_complete or is_transient_status(entry.status)


def _supersedes(complete: CdxjEntry, failure: CdxjEntry) -> bool:
    """A redirect or a 404 does not supersede a truncated 200, which is all that exists of the content."""
    if is_transient_status(failure.status):
        return (complete.status or HTTPStatus.OK) < HTTPStatus.BAD_REQUEST
    return complete.status in (HTTPStatus.OK, failure.status)

"""Parses pages.jsonl, and relates `urn:` records to their pages."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace

from browsercrawl.model import Outcome, PageResult
from browsercrawl.warc.records import DamagedArchiveError

WITHHELD_CODE = "withheld"
"""In the `codes` of a page of which a WACZ omits some records."""
WITHHELD_REASON = "it contains a secret, so the package omits some or all of its records"
# A WACZ that was exported before pages had `codes` has only this reason.
_LEGACY_WITHHELD_REASON = "it holds a secret, so the package leaves it out, in whole or in part"

_PAGE_FIELDS = {field.name for field in fields(PageResult)} - {"outcome", "ts"}


def get_page_url(uri: str) -> str:
    """Return the URL in a URI such as `urn:view:URL`. Any other URI is returned unchanged."""
    return uri.split(":", 2)[-1] if uri.startswith("urn:") else uri


def shorten_digest(digest: str) -> str:
    """Return the suffix of `digest` that `urn:pageinfo` records store."""
    return digest[-16:]


def strip_page_text(page: PageResult) -> PageResult:
    """Saves memory: in a WACZ, `text` is the page's entire text and not a file name."""
    return replace(page, text=None)


def parse_pages(lines: Iterable[bytes]) -> Iterator[PageResult]:
    """Parse the lines of pages.jsonl, from a crawl directory or a WACZ."""
    for line_number, line in enumerate(lines, 1):
        try:
            values = json.loads(line) if line.strip() else {}
            if "url" in values:
                known_values = {name: value for name, value in values.items() if name in _PAGE_FIELDS}
                if values.get("reason") == _LEGACY_WITHHELD_REASON:
                    known_values["codes"] = [WITHHELD_CODE]
                outcome = Outcome(values.get("outcome", Outcome.COMPLETE))
                yield PageResult(ts=str(values.get("ts", "")), outcome=outcome, **known_values)
        except (ValueError, TypeError, AttributeError) as error:
            raise DamagedArchiveError(f"Line {line_number} of pages.jsonl is damaged: {error}.") from error

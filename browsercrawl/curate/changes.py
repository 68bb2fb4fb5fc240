"""Compares two crawls page by page, and writes changes.jsonl."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from browsercrawl.archive.pages import WITHHELD_CODE, WITHHELD_REASON, strip_page_text
from browsercrawl.archive.reader import Archive, Capture
from browsercrawl.archive.secret_filter import SecretFilter, get_secret_filter
from browsercrawl.curate.absence import Absence, is_present, open_absence_classifier
from browsercrawl.curate.appearance import AppearanceComparator
from browsercrawl.errors import UsageError
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.prune import was_pruned
from browsercrawl.model import PageResult
from browsercrawl.settings.sections import ChangeSettings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import atomic_write, read_json_lines, wrap_write_errors
from browsercrawl.storage.job_file import is_logged_in
from browsercrawl.util.dates import format_date, parse_date, parse_period
from browsercrawl.warc.decoding import DecodingError

MAX_TEXT_BYTES = 16 << 20

_TEXT_TYPE = re.compile(r"text/|application/(.*\+)?(json|xml)$")


class ChangeType(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    GONE = "gone"
    MISSING = "missing"  # gone from the site, but the deletion policy is not met yet
    UNREACHED = "unreached"  # a limit, a scope rule or an outage prevented its capture


@dataclass
class Change:
    """One line of changes.jsonl. A missing or unreached page keeps the values of its last capture."""

    url: str
    change: ChangeType
    ts: str
    title: str = ""
    reason: str = ""
    fingerprint: str = ""
    via: str | None = None
    missing_since: str | None = None
    missing_crawls: int = 0
    text: str | None = field(default=None, repr=False)  # of new and changed pages

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value not in (None, 0)}


_CHANGE_ADAPTER = TypeAdapter(Change)


def compare_crawls(
    old: Archive, new: Archive, policy: ChangeSettings, recorded: Iterable[Change] = ()
) -> Iterator[Change]:
    """Yield a change for every page of either crawl, and for the old crawl's missing and unreached pages.

    `recorded` is an earlier result for the same two crawls. It overrides the old crawl's current contents.
    """
    old_filter, new_filter = get_secret_filter(old), get_secret_filter(new)
    for change in _compare_pages(old_filter, new_filter, policy, recorded):
        redacted = change
        for secrets in filter(None, (old_filter.secrets, new_filter.secrets)):
            fields = {name: getattr(redacted, name) for name in ("url", "title", "reason", "via", "text")}
            redacted = replace(redacted, **secrets.redact_fields(fields))
        yield redacted


def _compare_pages(
    old_filter: SecretFilter,
    new_filter: SecretFilter,
    policy: ChangeSettings,
    recorded: Iterable[Change],
) -> Iterator[Change]:
    old, new = old_filter.archive, new_filter.archive
    old_pages, new_pages = (
        {page.url: strip_page_text(page) for page in archive.pages()} for archive in (old, new)
    )
    for archive, pages in ((old, old_pages), (new, new_pages)):
        if not pages and not CrawlDirectory(archive.path).job_file.exists():
            raise UsageError(f"{archive.path} lists no pages. Compare crawl directories or WACZ files.")
    previous_changes = _read_pending_changes(CrawlDirectory(old.path))
    previous_changes |= {
        url: _make_new_change(old_filter, page) for url, page in old_pages.items() if is_present(page)
    }
    recorded_changes = {
        item.url: replace(item, text=None) for item in recorded if item.change != ChangeType.NEW
    }
    vias = {
        url: item.via
        for source in (previous_changes, old_pages, recorded_changes)
        for url, item in source.items()
    }
    previous_changes |= recorded_changes

    appearance = AppearanceComparator(old, new)
    for page in filter(is_present, new_pages.values()):
        previous = previous_changes.pop(page.url, None)
        if previous and WITHHELD_CODE in (*page.codes, *old_pages.get(page.url, page).codes):
            title = _get_safe_title(new_filter, page)
            yield Change(page.url, ChangeType.UNREACHED, page.ts, title, WITHHELD_REASON, via=page.via)
        else:
            yield _classify_present_page(appearance, new_filter, page, previous)
    now = max(
        (parse_period(page.ts).start for page in new_pages.values() if page.ts), default=datetime.now(UTC)
    )
    with open_absence_classifier(old, new, new_pages, vias) as classifier:
        for previous in previous_changes.values():
            if previous.url in recorded_changes and previous.change in (ChangeType.GONE, ChangeType.MISSING):
                yield previous  # its missing_crawls already includes this crawl
            else:
                yield _classify_absent_page(previous, classifier.classify_url(previous.url), policy, now)


def write_changes(directory: CrawlDirectory, since: Path, policy: ChangeSettings) -> Counter[ChangeType]:
    """Write a recrawl's changes.jsonl. Its pages.jsonl and index must be final."""
    counts: Counter[ChangeType] = Counter()
    # After a prune, the existing feed is the only record of the removed pages.
    state_files = filter(Path.is_file, (CrawlDirectory(since).state_file, directory.state_file))
    is_pruned = directory.changes_file.exists() and any(
        was_pruned(make_sqlite_url(state)) for state in state_files
    )
    recorded = read_json_lines(directory.changes_file, _parse_change) if is_pruned else ()
    archive = Archive(directory.path)
    changes = compare_crawls(Archive(since), archive, policy, recorded)
    if is_logged_in(CrawlDirectory(since)) and not is_logged_in(directory):
        changes = _omit_earlier_content(changes, archive)
    with (
        wrap_write_errors(directory.changes_file),
        atomic_write(directory.changes_file, private=directory.is_private) as file,
    ):
        for change in changes:
            counts[change.change] += 1
            file.write(json.dumps(change.to_dict()).encode() + b"\n")
    return counts


def _omit_earlier_content(changes: Iterable[Change], new: Archive) -> Iterator[Change]:
    """Omit from an anonymous crawl's feed everything, even URLs, that only the logged-in crawl had."""
    referrers = {page.url: page.via for page in new.pages()}
    for change in changes:
        if change.change in (ChangeType.NEW, ChangeType.CHANGED, ChangeType.UNCHANGED):
            yield change
        elif change.url in referrers:
            yield replace(change, title="", fingerprint="", via=referrers[change.url])


def format_change_counts(counts: Counter[ChangeType]) -> str:
    parts = [f"{counts[change_type]:,} {change_type}" for change_type in ChangeType if counts[change_type]]
    return ", ".join(parts) or "no pages"


def read_page_text(secret_filter: SecretFilter, url: str) -> str | None:
    """Return a page's rendered text or a text file's body, or None if its secrets cannot be redacted."""
    archive = secret_filter.archive
    capture = find_text_capture(archive, url)
    if not (capture and _TEXT_TYPE.match(capture.media_type)) or secret_filter.page_has_unknown_secret(url):
        return None
    with suppress(DecodingError):
        with capture.open() as body:
            if len(body.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
                return None
        if not secret_filter.is_marked(capture.record):
            return secret_filter.secrets.redact(capture.text())
        if text_path := archive.text_files.get(url):
            with suppress(OSError):
                return secret_filter.secrets.redact(text_path.read_bytes().decode(errors="replace"))
    return None


def find_text_capture(archive: Archive, url: str) -> Capture | None:
    return archive.rendition("text", url) or archive.find(url)


def _read_pending_changes(old: CrawlDirectory) -> dict[str, Change]:
    changes = read_json_lines(old.changes_file, _parse_change) if old.path.is_dir() else ()
    return {item.url: item for item in changes if item.change in (ChangeType.MISSING, ChangeType.UNREACHED)}


def _parse_change(values: object) -> Change:
    change = _CHANGE_ADAPTER.validate_python(values)
    if change.missing_since:
        parse_date(change.missing_since)
    return change


def _make_new_change(secret_filter: SecretFilter, page: PageResult) -> Change:
    title = _get_safe_title(secret_filter, page)
    fingerprint = _compute_fingerprint(secret_filter.archive, page)
    return Change(page.url, ChangeType.NEW, page.ts, title, fingerprint=fingerprint, via=page.via)


def _get_safe_title(secret_filter: SecretFilter, page: PageResult) -> str:
    return "" if secret_filter.page_has_unknown_secret(page.url) else page.title


def _compute_fingerprint(archive: Archive, page: PageResult) -> str:
    """Hash the title and visible text, so that tokens and build numbers in the source are ignored."""
    if text := archive.rendition("text", page.url):
        return hashlib.sha256(
            " ".join([page.title, *text.text().split()]).encode(errors="replace")
        ).hexdigest()
    capture = archive.find(page.url)
    if capture and capture.header("content-encoding"):
        with suppress(DecodingError), capture.open() as body:
            return hashlib.file_digest(body, "sha256").hexdigest()
    return capture.record.digest.removeprefix("sha256:") if capture else ""


def _classify_present_page(
    appearance: AppearanceComparator, secret_filter: SecretFilter, page: PageResult, previous: Change | None
) -> Change:
    change = _make_new_change(secret_filter, page)
    if previous and previous.fingerprint != change.fingerprint:
        change.change, change.reason = ChangeType.CHANGED, "content"
    elif previous and previous.change == ChangeType.CHANGED:
        change.change, change.reason = ChangeType.CHANGED, previous.reason
    elif previous and appearance.has_changed(page.url):
        change.change, change.reason = ChangeType.CHANGED, "appearance"
    elif previous:
        change.change = ChangeType.UNCHANGED
    if change.change != ChangeType.UNCHANGED:
        change.text = read_page_text(secret_filter, page.url)
    return change


def _classify_absent_page(
    previous: Change, absence: Absence, policy: ChangeSettings, now: datetime
) -> Change:
    change = replace(previous, change=ChangeType.UNREACHED, ts=format_date(now), reason=absence.reason)
    if absence.is_gone:
        change.missing_since = change.missing_since or change.ts
        change.missing_crawls += 1
        days = (now - parse_date(change.missing_since)) / timedelta(days=1)
        is_due = change.missing_crawls >= policy.gone_after_crawls and days >= policy.gone_after_days
        change.change = ChangeType.GONE if is_due else ChangeType.MISSING
    return change

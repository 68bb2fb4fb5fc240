"""The results of `verify`. The dataclass field names are the keys of reports/verify.json."""

import json
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from browsercrawl.archive.creation_time import has_warc_created_after
from browsercrawl.report.signature import SignatureDetails
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import atomic_write, wrap_write_errors
from browsercrawl.util.dates import parse_date
from browsercrawl.util.formatting import format_count


class ReplayStatus(StrEnum):
    GOOD = "good"
    BAD = "bad"


@dataclass(frozen=True)
class MissingResource:
    """A request for which the archive has no complete response."""

    url: str
    reason: str
    method: str = "GET"


class FindingType(StrEnum):
    REQUEST = "request"
    BROKEN_IMAGE = "broken_image"
    ERROR_SCREEN = "error_screen"
    SCRIPT_ERROR = "script_error"


@dataclass
class Finding:
    """A defect that the reader met while it explored a page."""

    type: FindingType
    device: str  # "desktop" or "phone"
    action: str
    reason: str
    url: str = ""  # of the unanswered request, or of the page that was not shown
    method: str = ""
    lost_lines: list[str] = field(default_factory=list)
    screenshot: str | None = None  # after the action; a path like that of `PageReplay.capture`

    @property
    def evidence(self) -> str:
        if self.type is FindingType.SCRIPT_ERROR:
            return f"uncaught error: {self.reason}"
        label = "broken image" if self.type is FindingType.BROKEN_IMAGE else self.method
        return f"{label} {self.url}: {self.reason}".lstrip()


@dataclass
class Coverage:
    """How much of the archive the reader explored."""

    templates: int = 0
    templates_explored: int = 0
    pages: int = 0
    pages_explored: int = 0
    pages_explored_on_phone: int = 0
    actions_found: int = 0  # on the explored pages
    links_followed: int = 0
    controls_operated: int = 0
    interrupted: int = 0  # page loads that crashed or exceeded page.timeout
    timed_out: bool = False  # the time limit ended the exploration

    def format_summary(self) -> str:
        summary = (
            f"{self.pages_explored:,} of {format_count(self.pages, 'page')} "
            f"({self.pages_explored_on_phone:,} also at phone width), "
            f"{self.templates_explored:,} of {format_count(self.templates, 'template')}; "
            f"{format_count(self.links_followed, 'link')} and "
            f"{format_count(self.controls_operated, 'control')} tried, of {self.actions_found:,} found"
        )
        if self.interrupted:
            summary += f"; {format_count(self.interrupted, 'load')} crashed or timed out"
        return f"{summary}; stopped at the time limit, which --explore raises" if self.timed_out else summary


@dataclass
class PageReplay:
    url: str
    verdict: ReplayStatus
    reason: str = ""  # why the verdict is bad, or why the differences are acceptable
    missing: list[MissingResource] = field(default_factory=list)
    # Requests that failed on the live site too, were excluded, or are random.
    excused: list[MissingResource] = field(default_factory=list)
    text_lost: float | None = None  # fraction of the capture's words; None if there was nothing to compare
    lost_lines: list[str] = field(default_factory=list)  # the first few
    visual_difference: float | None = None  # fraction of the viewport's pixels
    # Viewport image paths, relative to the crawl directory, or absolute if nothing is saved there.
    # None if the replay looks the same.
    capture: str | None = None
    replay: str | None = None
    difference: str | None = None
    findings: list[Finding] = field(default_factory=list)  # each makes the verdict bad
    uncapturable: list[Finding] = field(default_factory=list)  # beyond what a crawl can or may capture

    @property
    def severity(self) -> tuple[bool, float, int]:
        difference = (self.text_lost or 0) + (self.visual_difference or 0)
        return self.verdict is ReplayStatus.BAD, difference, len(self.missing) + len(self.findings)


@dataclass
class Fixity:
    records: int = 0
    index_entries: int = 0
    revisits: int = 0
    signature: str | None = None  # the signer, if the WACZ has a valid signature
    signature_details: SignatureDetails | None = None
    damaged: int = 0
    damage: list[str] = field(default_factory=list)  # messages for the first 1,000


@dataclass
class Verification:
    ts: str
    fixity: Fixity
    pages: list[PageReplay] = field(default_factory=list)  # worst first
    pages_in_archive: int = 0  # exceeds len(pages) with --sample or --fixity-only
    patched: list[str] = field(default_factory=list)  # the URLs that --patch fetched
    remarks: list[str] = field(default_factory=list)
    seconds: float = 0.0
    replayed: str | None = None  # the time of the replays, if `pages` is from an earlier run
    report: str | None = None  # the path of the HTML report, once that is written
    needs_resume: bool = False  # WARC files are open, truncated or deleted, which `resume` repairs
    outdated: bool = False  # records were added after these results, as by `resume` or `record`
    coverage: Coverage | None = None  # None if no page was explored

    @property
    def bad_pages(self) -> list[PageReplay]:
        return [page for page in self.pages if page.verdict is ReplayStatus.BAD]

    @property
    def exit_code(self) -> int:
        return 1 if self.fixity.damaged else 3 if self.bad_pages else 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"exit_code": self.exit_code}


def get_verification_path(directory: CrawlDirectory) -> Path:
    return directory.report_directory / "verify.json"


def write_verification(directory: CrawlDirectory, verification: Verification) -> None:
    path = get_verification_path(directory)
    with wrap_write_errors(path):
        path.parent.mkdir(exist_ok=True)
        with atomic_write(path, private=directory.is_private) as file:
            file.write(json.dumps(verification.to_dict()).encode())


def read_verification(directory: CrawlDirectory) -> Verification | None:
    """Return the stored results, or None if they are missing or invalid."""
    try:
        data = get_verification_path(directory).read_bytes()
        verification = _get_type_adapter().validate_json(data)
        end_time = parse_date(verification.ts) + timedelta(seconds=verification.seconds)
    except FileNotFoundError, ValueError:
        return None
    verification.outdated |= has_warc_created_after(directory, end_time)
    return verification


@cache  # a batch would otherwise build it for every job
def _get_type_adapter() -> TypeAdapter[Verification]:
    return TypeAdapter(Verification)

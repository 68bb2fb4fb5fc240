"""API routes for a crawl's logs, pages and files, and for the tasks that run on its archive."""

import json
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Annotated, Literal

import re2
from fastapi import APIRouter, Body, Query, Request
from fastapi.responses import FileResponse

from browsercrawl.archive.crawl_log import get_crawl_log_path
from browsercrawl.archive.reader import Archive
from browsercrawl.console.api.settings import parse_candidate
from browsercrawl.console.dependencies import ReplayServersDep, RunnerDep, StoreDep
from browsercrawl.console.job_status import load_cached_settings, open_frontier_reader, parse_page_lines
from browsercrawl.console.log_reader import LogPage, LogReader
from browsercrawl.console.store import NotFoundError, StateConflictError
from browsercrawl.errors import UsageError
from browsercrawl.frontier.explain import Account, explain_url_for_job, explain_url_in_crawl
from browsercrawl.model import Outcome, PageResult
from browsercrawl.report.html_report import get_script_digest
from browsercrawl.report.verification import Verification, read_verification
from browsercrawl.util.dates import format_date, parse_period

router = APIRouter(prefix="/jobs/{job}", tags=["Results"])
LogName = Literal["crawl", "events", "output"]
CountQuery = Annotated[int, Query(ge=1, le=1000)]
TextQuery = Annotated[str, Query(max_length=1000)]
REPORT_PATH = "reports/index.html"

_INLINE_MEDIA_TYPES = {".png": "image/png", ".jpg": "image/jpeg"} | dict.fromkeys(
    (".txt", ".log", ".yaml", ".json", ".jsonl"), "text/plain; charset=utf-8"
)
# A copied crawl may have any content at the report's path, so only the report's script is allowed to run.
_REPORT_CSP = (
    f"default-src 'none'; script-src 'sha256-{get_script_digest()}'; style-src 'unsafe-inline'; "
    "img-src 'self' data:; form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)


@dataclass(frozen=True)
class Pages:
    pages: list[PageResult]
    next: int | None


@dataclass(frozen=True)
class File:
    path: str
    size: int


@router.get("/logs/{log}")
def read_log(
    store: StoreDep,
    job: str,
    log: LogName,
    line: Annotated[int | None, Query(ge=1)] = None,
    time: TextQuery = "",
    regex: TextQuery = "",
    count: CountQuery = 100,
) -> LogPage:
    """Get the log lines that match `regex`, starting at `line` or `time`. The default is the log's tail.

    The `output` log is what the latest command printed. To continue, pass `next` as `line`.
    """
    directory = store.get_crawl_directory(job)
    paths = {"crawl": get_crawl_log_path(directory), "events": directory.log_directory / "events.jsonl"}
    if time and log not in paths:
        raise UsageError("time: this log has no timestamps. Use a line number.")
    with LogReader(store.check_inside_root(paths.get(log) or store.get_output_file(job))) as reader:
        if time and not line:
            line = reader.find_line_at_time(format_date(parse_period(time).start))
        try:
            return reader.read_page(line or (1 if regex else reader.find_tail_start(count)), count, regex)
        except ValueError as error:
            raise UsageError(f"regex: {error}.") from None


@router.get("/pages")
def list_pages(
    store: StoreDep,
    job: str,
    search: TextQuery = "",
    outcome: Outcome | None = None,
    start: Annotated[int, Query(ge=1)] = 1,
    count: CountQuery = 48,
) -> Pages:
    """List the pages whose URL or title contains `search`. To continue, pass `next` as `start`."""
    search_pattern = rf'"(?:[^"\\\n]|\\.)*(?i:{re2.escape(json.dumps(search)[1:-1])})'
    outcome_pattern = f'"outcome": "{outcome or ""}'
    regex = (
        f'"url": {search_pattern}.*{outcome_pattern}|{outcome_pattern}.*"title": {search_pattern}'
        if search
        else outcome_pattern
    )
    with LogReader(store.check_inside_root(store.get_crawl_directory(job).pages_file)) as reader:
        log_page = reader.read_page(start, count, regex)
    return Pages(parse_page_lines(line.text.encode() for line in log_page.lines), log_page.next)


@router.get("/why")
def explain_url(store: StoreDep, job: str, url: str) -> Account:
    """Explain how a URL was discovered and decided, or how the rules would treat a link to it."""
    directory, settings = store.get_crawl_directory(job), load_cached_settings(store.get_job_file(job))
    if not directory.job_file.exists():
        return explain_url_for_job(settings, parse_candidate(url))
    with open_frontier_reader(directory) as frontier:
        return explain_url_in_crawl(frontier, settings, parse_candidate(url), Archive(directory.path))


@router.post("/tasks", status_code=202)
def start_task(
    runner: RunnerDep,
    job: str,
    task: Annotated[Literal["verify", "patch", "report", "export"], Body(embed=True)],
) -> None:
    """Start verifying, patching, reporting or exporting. The job's `task` fields show the progress."""
    runner.start_task(job, task)


@router.get("/verification")
def read_last_verification(store: StoreDep, job: str) -> Verification | None:
    """Get the result of the latest `verify` run."""
    return read_verification(store.get_crawl_directory(job))


@router.post("/replay")
def start_replay(
    store: StoreDep, replay_servers: ReplayServersDep, job: str, request: Request
) -> dict[Literal["url"], str]:
    """Start a replay server under a separate host name on the console's machine."""
    if not (request.client and ip_address(request.client.host).is_loopback):
        raise StateConflictError(
            "Replay is available only on the console's machine. Download the WACZ instead."
        )
    return {"url": replay_servers.start_server(store.get_started_crawl(job))}


@router.get("/files")
def list_files(store: StoreDep, job: str) -> list[File]:
    """List the WACZ, the reports, the job file, the logs and the WARC files."""
    directory = store.get_crawl_directory(job)
    paths = [
        directory.wacz_file,
        *sorted(directory.report_directory.glob("*.*")),
        directory.job_file,
        directory.pages_file,
        directory.changes_file,
    ]
    paths += [*sorted(directory.log_directory.glob("*")), *sorted(directory.warc_directory.glob("*.warc.gz"))]
    existing_paths = (path for path in paths if path.is_file() and not path.name.startswith("."))
    return [File(path.relative_to(directory.path).as_posix(), path.stat().st_size) for path in existing_paths]


@router.get("/files/{path:path}", response_class=FileResponse)
def read_file(store: StoreDep, job: str, path: str) -> FileResponse:
    """Download a file from the crawl directory. Range requests are supported."""
    directory = store.get_crawl_directory(job).path.resolve()
    try:
        file = (directory / path).resolve()
        if not (file.is_relative_to(directory) and file.is_file()) or file.name.startswith((".", "state.db")):
            raise FileNotFoundError
    except OSError, ValueError:
        raise NotFoundError("File not found in this crawl.") from None
    if path == REPORT_PATH:
        return FileResponse(file, headers={"Content-Security-Policy": _REPORT_CSP})
    inline_media_type = _INLINE_MEDIA_TYPES.get(file.suffix)
    return FileResponse(
        file,
        headers={"Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'"},
        media_type=inline_media_type or "application/octet-stream",
        filename=None if inline_media_type else file.name,
    )

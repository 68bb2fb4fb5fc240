"""logs/crawl.log: one line for each request, with Heritrix's columns and status codes."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from browsercrawl.model import Candidate, Exchange, FetchError, Hop, Link
from browsercrawl.request_log import RequestLog
from browsercrawl.storage.append_only_file import AppendOnlyFile
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.util.dates import format_date
from browsercrawl.util.redaction import Secrets
from browsercrawl.warc.cdxj import format_timestamp

FORBIDDEN_BY_ROBOTS = -9998
DUPLICATE = "duplicate:digest"
_ERROR_STATUS_CODES = {
    FetchError.DNS: -1,
    FetchError.DNS_TEMPORARY: -1,
    FetchError.CONNECT: -2,
    FetchError.TLS: -2,
    FetchError.CERTIFICATE: -2,
    FetchError.LOST: -3,
    FetchError.PROTOCOL: -3,
    FetchError.CANCELLED: -3,
    FetchError.TIMEOUT: -4,
    FetchError.ABANDONED: -4,
    FetchError.EXCLUDED: -5001,
    FetchError.TOO_LARGE: -5002,
    FetchError.PRIVATE_ADDRESS: -5002,
    FetchError.WOULD_CHANGE: -5002,
}
_TRUNCATIONS = {
    FetchError.TOO_LARGE: "lenTrunc",
    FetchError.TIMEOUT: "timeTrunc",
    FetchError.ABANDONED: "timeTrunc",
}
_MAX_HOP_PATH_LENGTH = 50
_INVALID_COLUMN_CHARACTER = re.compile(r"[^!-~]")


class LogLine(NamedTuple):
    time: str
    status: str
    size: str
    url: str
    hop_path: str
    via: str
    media_type: str
    worker: str = "#001"
    fetch: str = ""
    digest: str = ""
    source: str = ""
    annotations: str = ""

    def __str__(self) -> str:
        time, status, size, *rest = (_INVALID_COLUMN_CHARACTER.sub("?", column) or "-" for column in self)
        return " ".join([time, status.rjust(5), size.rjust(10), *rest])


class CrawlLog:
    def __init__(self, directory: CrawlDirectory, secrets: Secrets) -> None:
        self._file, self._secrets = AppendOnlyFile(get_crawl_log_path(directory)), secrets

    def log_requests(self, request_log: RequestLog, page: Candidate, attempt: int = 1) -> None:
        lines, now = [], _format_now()
        for index, document in enumerate(request_log.documents):
            page = page.follow(Link(document.url, Hop.REDIRECT)) if index else page
            lines.append(
                _make_log_line(now, document, page, request_log, [f"{attempt}t"] if attempt > 1 else [])
            )
        for exchange in request_log.exchanges:
            if not exchange.from_cache and exchange not in request_log.documents:
                lines.append(
                    _make_log_line(now, exchange, page.follow(Link(exchange.url, Hop.EMBED)), request_log, [])
                )
        self._file.append(map(self._format_redacted, lines))

    def log_robots_exclusion(self, page: Candidate) -> None:
        line = LogLine(
            _format_now(),
            str(FORBIDDEN_BY_ROBOTS),
            "",
            page.url,
            _format_hop_path(page),
            page.via or "",
            "unknown",
        )
        self._file.append([self._format_redacted(line)])

    def _format_redacted(self, line: LogLine) -> str:
        """Numeric columns are not redacted: if one equals a password, redacting it would reveal that."""
        url, via, media_type = map(self._secrets.redact, (line.url, line.via, line.media_type))
        return str(line._replace(url=url, via=via, media_type=media_type))


def get_crawl_log_path(directory: CrawlDirectory) -> Path:
    return directory.log_directory / "crawl.log"


def read_crawl_log(directory: CrawlDirectory) -> Iterator[LogLine]:
    with get_crawl_log_path(directory).open(encoding="utf-8", errors="replace") as file:
        yield from (
            LogLine(*columns) for line in file if len(columns := line.split()) == len(LogLine._fields)
        )


def _format_now() -> str:
    return format_date(datetime.now(UTC))


def _format_hop_path(candidate: Candidate) -> str:
    excess = len(candidate.hop_path) - _MAX_HOP_PATH_LENGTH
    return f"{excess}+{candidate.hop_path[excess:]}" if excess > 0 else candidate.hop_path


def _make_log_line(
    now: str, exchange: Exchange, candidate: Candidate, request_log: RequestLog, annotations: list[str]
) -> LogLine:
    if exchange.status and exchange.error:
        annotations.append(_TRUNCATIONS.get(exchange.error, "disconnectTrunc"))
    if exchange.is_revisit:
        annotations.append(DUPLICATE)
    if exchange.method != "GET":
        annotations.append(f"method:{exchange.method}")
    if not request_log.should_record:
        annotations.append("unwritten:scope")
    return LogLine(
        time=now,
        status=str(exchange.status or (_ERROR_STATUS_CODES[exchange.error] if exchange.error else 0)),
        size=str(exchange.size) if exchange.status else "",
        url=candidate.url,
        hop_path=_format_hop_path(candidate),
        via=candidate.via or "",
        media_type=exchange.media_type or ("no-type" if exchange.status else "unknown"),
        fetch=f"{format_timestamp(exchange.started)}+{round(exchange.seconds * 1000)}",
        digest=exchange.digest or "",
        annotations=",".join(annotations),
    )

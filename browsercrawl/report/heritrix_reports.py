"""Heritrix's reports. They are computed from crawl.log, so they cover every run of a crawl."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from browsercrawl.archive.crawl_log import DUPLICATE, FORBIDDEN_BY_ROBOTS, LogLine, read_crawl_log
from browsercrawl.frontier.models import HostSummary
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import wrap_write_errors
from browsercrawl.util import urls
from browsercrawl.util.formatting import format_duration

_MAX_DISREGARD_STATUS = -5000  # this and lower codes mean that the crawler chose not to fetch
_HOST_COLUMNS = ["robots", "remaining", "novel-urls", "novel-bytes", "dup-by-hash-urls", "dup-by-hash-bytes"]
_HOST_COLUMNS += ["not-modified-urls", "not-modified-bytes"]


class _LogStats:
    def __init__(self, lines: Iterable[LogLine]) -> None:
        self.totals: Counter[str] = Counter()
        self.hosts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.media_types: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.statuses: Counter[int] = Counter()
        self.seed_statuses: dict[str, int] = {}
        self.seed_redirects: dict[str, str] = {}
        for line in lines:
            self._add_line(line, int(line.status))

    def _add_line(self, line: LogLine, status: int) -> None:
        increments = _get_increments(line, status)
        self.totals.update(increments)
        self.hosts[_get_authority(line.url)].update(increments)
        if status > 0:
            self.media_types[line.media_type].update(increments)
            self.statuses[status] += 1
        if line.hop_path == "-":
            self.seed_statuses[line.url] = status
        elif line.hop_path == "R":
            self.seed_redirects[line.via] = line.url


def _get_authority(url: str) -> str:
    try:
        return urls.split_url(url).authority
    except ValueError:  # a log from an earlier release may have REDACTED as a port
        return "unknown"


def _get_increments(line: LogLine, status: int) -> dict[str, int]:
    if status <= 0:
        category = "disregards" if status <= _MAX_DISREGARD_STATUS else "failures"
        return {category: 1, "robots": status == FORBIDDEN_BY_ROBOTS}
    category = (
        "not-modified" if status == 304 else "dup-by-hash" if DUPLICATE in line.annotations else "novel"
    )
    return {"urls": 1, "bytes": int(line.size), f"{category}-urls": 1, f"{category}-bytes": int(line.size)}


def write_heritrix_reports(
    directory: CrawlDirectory,
    seed_urls: list[str],
    hosts: list[HostSummary],
    seconds: float,
    limit: str | None,
) -> None:
    """`seconds` is the crawl's duration, and `limit` the setting that ended it, if any."""
    stats = _LogStats(read_crawl_log(directory))
    for host in hosts:
        stats.hosts[host.name]["remaining"] = host.queued
    seeds = {url: stats.seed_statuses.get(url, 0) for url in seed_urls}
    reports = {
        "crawl": _format_crawl_report(directory, stats, list(seeds.values()), seconds, limit),
        "seeds": _format_seeds_report(seeds, stats.seed_redirects),
        "hosts": _format_table("host", stats.hosts, _HOST_COLUMNS),
        "mimetype": _format_table("mime-types", stats.media_types, []),
        "responsecode": [
            "[#urls] [rescode]",
            *(f"{count} {code}" for code, count in stats.statuses.most_common()),
        ],
    }
    with wrap_write_errors(directory.report_directory):
        directory.report_directory.mkdir(exist_ok=True)
        for name, lines in reports.items():
            (directory.report_directory / f"{name}-report.txt").write_text(
                "".join(f"{line}\n" for line in lines), "utf-8"
            )


def _format_crawl_report(
    directory: CrawlDirectory, stats: _LogStats, seed_statuses: list[int], seconds: float, limit: str | None
) -> list[str]:
    total, seconds = stats.totals, max(seconds, 0.001)
    crawled = sum(status > 0 for status in seed_statuses)
    fields = {
        "crawl name": directory.path.resolve().name,
        "crawl status": f"Finished - {limit} reached" if limit else "Finished",
        "duration": format_duration(seconds),
        "seeds crawled": crawled,
        "seeds uncrawled": len(seed_statuses) - crawled,
        "hosts visited": sum(host["urls"] > 0 for host in stats.hosts.values()),
        "URIs processed": total["urls"] + total["failures"] + total["disregards"],
        "URI successes": total["urls"],
        "URI failures": total["failures"],
        "URI disregards": total["disregards"],
        "novel URIs": total["novel-urls"],
        "duplicate-by-hash URIs": total["dup-by-hash-urls"],
        "not-modified URIs": total["not-modified-urls"],
        "total crawled bytes": total["bytes"],
        "novel crawled bytes": total["novel-bytes"],
        "duplicate-by-hash crawled bytes": total["dup-by-hash-bytes"],
        "URIs/sec": f"{total['urls'] / seconds:.2f}",
        "KB/sec": round(total["bytes"] / 1024 / seconds),
    }
    return [f"{label}: {value}" for label, value in fields.items()]


def _format_seeds_report(seeds: dict[str, int], redirects: dict[str, str]) -> Iterator[str]:
    yield "[code] [status] [seed] [redirect]"
    for url, status in sorted(seeds.items(), key=lambda seed: seed[1] > 0):
        yield f"{status} {'CRAWLED' if status > 0 else 'NOTCRAWLED'} {url} {redirects.get(url, '')}".rstrip()


def _format_table(subject: str, rows: dict[str, Counter[str]], extra_columns: list[str]) -> Iterator[str]:
    yield " ".join(["[#urls]", "[#bytes]", f"[{subject}]", *(f"[#{column}]" for column in extra_columns)])
    for name, row in sorted(rows.items(), key=lambda item: -item[1]["urls"]):
        yield " ".join(
            map(str, [row["urls"], row["bytes"], name, *(int(row[column]) for column in extra_columns)])
        )

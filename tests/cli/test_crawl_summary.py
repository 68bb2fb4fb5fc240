from pathlib import Path

from browsercrawl.cli.crawl_summary import format_crawl_summary
from browsercrawl.crawl.summary import CrawlSummary
from browsercrawl.frontier.models import Counts
from browsercrawl.model import Outcome, PageResult


def format_summary(counts, **fields):
    return list(format_crawl_summary(CrawlSummary(Path("out"), counts, **fields), will_verify=False))


def test_only_long_reasons_are_truncated():
    reasons = ("it timed out", "x" * 5000)
    problems = [PageResult("http://site.example/", "", Outcome.FAILED, reason=reason) for reason in reasons]
    _, short, long, *_ = format_summary(Counts(pages=2, failed=2), problems=problems)
    assert short.endswith(": it timed out")
    assert long.endswith("x...")
    assert len(long) < 1000


def test_next_heading_is_omitted_without_suggestions():
    assert format_summary(Counts()) == ["Nothing was captured in out."]
    assert "Next:" in format_summary(Counts(), stopped="received SIGINT")

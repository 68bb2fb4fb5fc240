from datetime import UTC, datetime

from browsercrawl.archive.crawl_log import CrawlLog, read_crawl_log
from browsercrawl.model import Candidate, Exchange
from browsercrawl.request_log import RequestLog
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.util.redaction import Secrets


def test_numeric_password_is_redacted_in_url_columns_only(tmp_path):
    directory, secrets, url = CrawlDirectory(tmp_path), Secrets(), "http://a.test/?pin=4711"
    secrets.add("4711")
    page = Exchange(url, "GET", datetime.now(UTC), status=200, size=4711)
    CrawlLog(directory, secrets).log_requests(RequestLog(url, documents=[page]), Candidate(url, via=url))
    [line] = read_crawl_log(directory)
    assert line.url == line.via == "http://a.test/?pin=REDACTED"
    assert line.size == "4711"

"""The capture cases on one site, crawled once with default settings. File names and payloads are random."""

import pytest

from tests.support import capture_cases
from tests.support.case_runner import CaseCrawl
from tests.support.mock_server import get_case_builders, serve_cases


@pytest.fixture(scope="module")
def crawl(cli, new_server):
    server = new_server()
    cases = serve_cases(server, capture_cases)
    return CaseCrawl(cases, cli.crawl(server.url()))


@pytest.mark.parametrize("name", get_case_builders(capture_cases))
def test_case_is_captured(crawl, name):
    crawl.assert_captured(name)


def test_frozen_page_is_partial(crawl):
    crawl.run.expect(3)
    assert crawl.get_entry_result("frozen_page")["outcome"] == "partial"

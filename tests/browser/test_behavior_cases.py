"""The behavior cases on one site, crawled once with the default page settings."""

import pytest

from tests.browser import behavior_cases
from tests.support.case_runner import CaseCrawl
from tests.support.mock_server import get_case_builders, serve_cases


@pytest.fixture(scope="module")
def crawl(cli, site):
    cases = serve_cases(site, behavior_cases)
    return CaseCrawl(cases, cli.crawl(site.url(), "--delay", 0, "--per-host", 3, "--workers", 3))


@pytest.mark.parametrize("name", get_case_builders(behavior_cases))
def test_case_is_captured(crawl, name):
    crawl.assert_captured(name)
    assert crawl.get_entry_result(name)["outcome"] == "complete"


def test_consent_choice_is_noted(crawl):
    notes = crawl.get_entry_result("consent_is_rejected")["notes"]
    assert 'a consent notice was answered with "Nur notwendige"' in notes


def test_text_includes_revealed_content(crawl):
    url = crawl.get_entry_url("load_more_without_requests")
    assert b"Ein weiterer Artikel" in crawl.run.get_payload(f"urn:text:{url}")


def test_dom_includes_shadow_roots(crawl):
    url = crawl.get_entry_url("button_in_closed_shadow_root")
    assert b"<button>Mehr</button></template>" in crawl.run.get_payload(f"urn:dom:{url}")

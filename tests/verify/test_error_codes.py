"""Replay misses are classified by the stored error code, or by the message in records that have none."""

import json

import pytest

from browsercrawl.crawl.artifacts import make_resource_list
from browsercrawl.model import Exchange, FetchError, Outcome
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.replay_index import ReplayIndex
from tests.support.archive_builder import ResourceSpec, date_after_days, make_page_result, write_crawl

PAGE_URL = "https://site.example/"
SCRIPT_URL = f"{PAGE_URL}app.js"


def make_resource_info(error):
    return make_resource_list([Exchange(SCRIPT_URL, "GET", date_after_days(0), error=error)])[SCRIPT_URL]


@pytest.mark.parametrize(
    ("resource_info", "is_lost"),
    [
        (make_resource_info(FetchError.TIMEOUT), True),
        (make_resource_info(FetchError.DNS), False),
        ({"error": "any wording", "error_code": "dns_temporary"}, True),
        ({"error": "no answer came in time", "error_code": "excluded"}, False),
        ({"error": "any wording", "error_code": "from_a_later_release"}, False),
        ({"error": "no answer came in time (30 s)"}, True),
        ({"error": "the name was not found"}, False),
    ],
)
def test_stored_error_determines_loss(tmp_path, resource_info, is_lost):
    page_info = json.dumps({"urls": {SCRIPT_URL: resource_info}}).encode()
    result = make_page_result(PAGE_URL)
    result.outcome = Outcome.PARTIAL
    directory = write_crawl(
        tmp_path / "crawl", [ResourceSpec(f"urn:pageinfo:{PAGE_URL}", page_info)], [result]
    )
    (page,) = CapturedPage.iter_pages(ReplayIndex(directory.path))
    assert page.was_request_lost(SCRIPT_URL) is is_lost


def test_error_codes_are_stable():
    released_codes = """dns dns_temporary connect tls certificate lost timeout protocol cancelled abandoned
        too_large private_address excluded would_change"""
    assert {make_resource_info(error)["error_code"] for error in FetchError} >= set(released_codes.split())

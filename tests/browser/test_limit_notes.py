"""Each in-page limit that can lose content leaves a note."""

import pytest

from browsercrawl.util.formatting import BUILT_IN_LIMIT, get_limit_code
from tests.browser.harness import BrowserHarness, get_link_urls
from tests.support.mock_server import make_page

MANY_ELEMENTS = "<div></div>" * 3100
CASES = {
    "navigated to": ("", "for (let n = 0; n < 1001; n++) open('/popup' + n)"),
    "for controls": (MANY_ELEMENTS, "document.addEventListener('click', () => {})"),
    "scrollable panes": (MANY_ELEMENTS, "document.addEventListener('scroll', () => {}, true)"),
    "repeating timer": ("", "setInterval(() => document.body.append(document.createElement('p'), 'row'), 5)"),
}


@pytest.fixture(scope="module")
def harness(tmp_path_factory, site):
    with BrowserHarness(tmp_path_factory.mktemp("harness"), site.url()) as harness:
        yield harness


def get_limit_notes(rendering):
    return [note for note in rendering.notes if get_limit_code(note) == BUILT_IN_LIMIT]


@pytest.mark.parametrize("expected_text", CASES)
def test_reached_limit_is_noted(harness, site, expected_text):
    url = site.add_response(f"/{expected_text.replace(' ', '-')}", make_page(*CASES[expected_text]))
    assert any(expected_text in note for note in get_limit_notes(harness.visit(url)))


def test_timer_that_changes_nothing_is_not_noted(harness, site):
    url = site.add_response("/idle", make_page("Text", "setInterval(() => {}, 5)"))
    assert get_limit_notes(harness.visit(url)) == []


def test_declarative_shadow_roots_are_found_in_a_large_page(harness, site):
    host = "<div><template shadowrootmode=open><a href=/inside>Inside</a></template></div>"
    rendering = harness.visit(site.add_response("/large", make_page("<b></b>" * 20_100 + host)))
    assert site.url("/inside") in get_link_urls(rendering)

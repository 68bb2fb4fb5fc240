"""URLs inherit the cookie state of their referrer."""

import sqlite3
from contextlib import closing

import pytest

from browsercrawl.frontier.models import Lease
from browsercrawl.model import Hop, Link
from tests.frontier.harness import make_result

SITE = "http://example.org"


def finish_page(frontier, lease, cookie_state, *paths):
    frontier.finish_lease(
        lease, make_result(lease), [Link(SITE + path) for path in paths], cookie_state=cookie_state
    )


def drain_states(frontier):
    states = {}
    while lease := frontier.start_next():
        states[lease.candidate.url.removeprefix(SITE)] = lease.cookie_state
        frontier.finish_page(lease)
    return states


def test_state_survives_a_retry_and_a_resume(open_frontier):
    frontier = open_frontier(SITE)
    finish_page(frontier, frontier.start_next(), "home", "/a", "/b")
    assert frontier.schedule_retry(frontier.start_next(), is_host_error=False)
    assert drain_states(open_frontier(SITE)) == {"/a": "home", "/b": "home"}


def test_shorter_path_replaces_the_state(open_frontier):
    frontier = open_frontier(SITE)
    finish_page(frontier, frontier.start_next(), "", "/slow", "/de")
    slow = frontier.start_next()
    finish_page(frontier, frontier.start_next(), "de", "/de/a")
    finish_page(frontier, frontier.start_next(), "de", "/shared", "/de/b")
    finish_page(frontier, slow, "en", "/shared")
    assert drain_states(frontier) == {"/shared": "en", "/de/b": "de"}


def test_links_admitted_later_inherit_the_state_of_their_page(open_frontier):
    frontier = open_frontier(SITE, max_hops=2)
    finish_page(frontier, frontier.start_next(), "", "/slow", "/a")
    slow = frontier.start_next()
    finish_page(frontier, frontier.start_next(), "", "/gate")
    finish_page(frontier, frontier.start_next(), "gate", "/inside")
    gate = Link(SITE + "/gate", Hop.REDIRECT)
    frontier.finish_lease(slow, make_result(slow), [gate], cookie_state="slow")
    assert drain_states(frontier) == {"/inside": "gate"}


@pytest.mark.parametrize(
    ("path", "cookie_state", "is_followed"), [("/a", "de", False), ("/a", "", True), ("/new", "de", True)]
)
def test_redirect_does_not_take_a_page_queued_with_other_cookies(
    open_frontier, path, cookie_state, is_followed
):
    frontier = open_frontier(SITE)
    finish_page(frontier, frontier.start_next(), "", "/switch", "/a")
    result = frontier.follow_redirect(frontier.start_next(), SITE + path, cookie_state)
    assert isinstance(result, Lease) is is_followed
    assert (result if is_followed else frontier.start_next()).cookie_state == (
        cookie_state if is_followed else ""
    )


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_equal_states_are_stored_once(open_frontier, tmp_path):
    frontier = open_frontier(SITE)
    finish_page(frontier, frontier.start_next(), "same", "/a", "/b")
    finish_page(frontier, frontier.start_next(), "same", "/c")
    finish_page(frontier, frontier.start_next(), "of a page without links")
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        assert database.execute("select count(*) from cookie_states").fetchone() == (1,)

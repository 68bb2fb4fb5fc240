"""A URL that one link identifies as a command is not fetched through another link."""

import pytest

from browsercrawl.model import ActionEvidence, Link
from browsercrawl.policy.action_links import ACTION_VERDICTS
from tests.frontier.harness import make_result

SEED, OTHER, TARGET = "https://example.org/", "https://example.org/other", "https://example.org/target"
CONFIRMED_LINK = Link(TARGET, action=ActionEvidence.CONFIRM)
CONFIRM_REASON = ACTION_VERDICTS[ActionEvidence.CONFIRM].reason


def finish_next(frontier, *links):
    lease = frontier.start_next()
    frontier.finish_lease(lease, make_result(lease), links)


@pytest.mark.parametrize("links", [(CONFIRMED_LINK, Link(TARGET)), (Link(TARGET), CONFIRMED_LINK)])
def test_veto_holds_in_either_order(open_frontier, links):
    frontier = open_frontier(SEED)
    finish_next(frontier, Link(OTHER), links[0])
    finish_next(frontier, links[1])
    assert frontier.start_next() is None
    assert frontier.count_skipped_urls() == {CONFIRM_REASON: 1}
    assert frontier.get_history(TARGET).reason == CONFIRM_REASON


def test_veto_holds_for_a_redirect(open_frontier):
    frontier = open_frontier(SEED)
    finish_next(frontier, Link(OTHER), CONFIRMED_LINK)
    assert frontier.crawl_site({OTHER: TARGET}) == [OTHER]


def test_seed_is_not_vetoed(open_frontier):
    frontier = open_frontier(SEED, TARGET)
    finish_next(frontier, CONFIRMED_LINK)
    assert frontier.crawl_site({}) == [TARGET]


def test_plain_link_reaches_the_url_of_a_delete_method_link(open_frontier):
    frontier = open_frontier(SEED)
    finish_next(frontier, Link(OTHER), Link(TARGET, action=ActionEvidence.METHOD))
    assert frontier.crawl_site({OTHER: [TARGET]}) == [OTHER, TARGET]


@pytest.mark.parametrize("evidence", [ActionEvidence.CONFIRM, ActionEvidence.METHOD])
def test_only_allow_writes_lifts_the_evidence_on_resume(open_frontier, evidence):
    finish_next(open_frontier(SEED), Link(TARGET, action=evidence))
    assert open_frontier(SEED, max_hops=5).crawl_site({}) == []
    assert open_frontier(SEED, max_hops=5, network={"allow_writes": ["/target"]}).crawl_site({}) == [TARGET]

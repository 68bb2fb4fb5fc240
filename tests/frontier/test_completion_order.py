"""What is crawled must not depend on the order in which pages finish."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.models import Lease
from browsercrawl.model import Link
from tests.frontier.harness import FakeClock, FrontierHarness, make_result

PAGES = [f"http://{host}.test/{directory}/{page}" for host in "ab" for directory in "xy" for page in "123"]
pages = st.sampled_from(PAGES)
sites = st.fixed_dictionaries({url: st.lists(pages, min_size=1, max_size=3) | pages for url in PAGES})
seed_lists = st.lists(
    st.fixed_dictionaries(
        {
            "url": pages,
            "scope": st.sampled_from([None, None, "host"]),
            "max_hops": st.sampled_from([None, None, 1]),
        }
    ),
    min_size=1,
    max_size=3,
)


def get_origin(url):
    return url[: len("http://a.test/")]


def compute_expected_hops(site, seeds, max_hops, extra_hops):
    """Each page's fewest hops, by trying every path once the whole scope is known."""
    prefixes = set()
    for seed in seeds:
        url, seed_scope = seed["url"], (seed["scope"], seed["max_hops"])
        for _ in PAGES:
            prefixes.add((seed_scope, get_origin(url) if seed["scope"] else url[:-1]))
            if isinstance(site[url], str) and get_origin(site[url]) == get_origin(url):
                url = site[url]

    reached = set()
    pending = [(seed["url"], (seed["scope"], seed["max_hops"]), 0, 0) for seed in seeds]
    while pending:
        url, seed_scope, hops, hops_outside = pending.pop()
        if any(seed_scope == prefix_scope and url.startswith(prefix) for prefix_scope, prefix in prefixes):
            hops_outside = 0
        if (
            hops > (seed_scope[1] or max_hops)
            or hops_outside > extra_hops
            or (url, seed_scope, hops, hops_outside) in reached
        ):
            continue
        reached.add((url, seed_scope, hops, hops_outside))
        if isinstance(site[url], str):
            pending.append((site[url], seed_scope, hops, hops_outside))
        else:
            pending += [(link, seed_scope, hops + 1, hops_outside + 1) for link in site[url]]
    return {url: hops for url, _, hops, _ in sorted(reached, key=lambda state: -state[2])}


@settings(max_examples=80)
@given(sites, seed_lists, st.integers(1, 4), st.integers(0, 2), st.randoms(use_true_random=True))
def test_any_completion_order_matches_reference_model(site, seeds, max_hops, extra_hops, random):
    values = {"max_hops": max_hops, "per_host": 20, "links": {"extra_hops": extra_hops}}
    with (
        tempfile.TemporaryDirectory() as directory,
        FrontierHarness(make_sqlite_url(Path(directory, "state.db")), FakeClock(), seeds, values) as frontier,
    ):
        active_leases = []
        while True:
            while isinstance(lease := frontier.acquire_lease(), Lease):
                frontier.mark_started(lease)
                active_leases.append(lease)
            if not active_leases:
                break
            lease = active_leases.pop(random.choice([-1, random.randrange(len(active_leases))]))
            response = site[lease.candidate.url]
            if isinstance(response, list):
                frontier.finish_lease(lease, make_result(lease), map(Link, response))
                continue
            if isinstance(target := frontier.follow_redirect(lease, response), Lease):
                active_leases.append(target)
            frontier.finish_lease(lease, make_result(lease, status=302, redirect=response))

        actual_hops = [(result.url, result.hops) for result in frontier.iter_results()]
        assert sorted(actual_hops) == sorted(compute_expected_hops(site, seeds, max_hops, extra_hops).items())
        assert (frontier.get_counts().queued, frontier.get_counts().active) == (0, 0)


def test_shorter_path_updates_hop_counts(open_frontier):
    frontier = open_frontier("http://a.test/", max_hops=3)
    frontier.finish_page(frontier.start_next(), "slow", "1")
    slow = frontier.start_next()
    for link in ("2", "3", "4"):
        frontier.finish_page(frontier.start_next(), link)
    assert frontier.get_history("http://a.test/4").reason == "beyond the hop limit of 3 (max_hops)"

    frontier.finish_page(slow, "3")

    assert frontier.crawl_site({}) == ["http://a.test/4"]
    assert frontier.get_history("http://a.test/4").referrers == [
        "http://a.test/",
        "http://a.test/slow",
        "http://a.test/3",
    ]

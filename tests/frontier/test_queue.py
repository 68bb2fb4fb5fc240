import pytest

from browsercrawl.frontier.models import Finished, Lease, Wait
from browsercrawl.model import Link, Outcome, Verdict
from browsercrawl.settings.scope import Seed
from tests.frontier.harness import make_result

A, B = "http://a.test/", "http://b.test/"


def make_endless_links(_url):
    return [f"{digit}x/" for digit in range(3)]


def test_host_is_crawled_breadth_first_without_duplicates(open_frontier):
    site = {A: ["1", "2"], A + "1": ["11", "2", "/"], A + "2": ["21"], A + "11": ["111"]}
    assert open_frontier(A).crawl_site(site) == [A + page for page in ("", "1", "2", "11", "21", "111")]


def test_hosts_are_scheduled_round_robin(open_frontier):
    visited = open_frontier(A, B).crawl_site(
        {A: [str(number) for number in range(30)], B: ["1", "2", A + "more"]}
    )
    assert [url[: len(A)] for url in visited[:6]] == [A, B] * 3


@pytest.mark.parametrize(
    ("values", "second"),
    [({}, A + "1"), ({"delay": 5}, B), ({"max_pages": 99}, B), ({"limits": {"seconds": 99}}, B)],
)
def test_ready_preferred_host_has_priority_in_unlimited_crawl(open_frontier, values, second):
    frontier = open_frontier(A, B, **values)
    first = frontier.start_next()
    frontier.finish_page(first, "1")
    assert frontier.acquire_lease([first.host]).candidate.url == second


def test_capture_fetches_only_seeds_with_their_redirects(open_frontier):
    site = {A: ["1"], A + "moved": B + "new", B + "new": ["other"]}
    assert open_frontier(A, A + "moved", follow_links=False).crawl_site(site) == [A, A + "moved", B + "new"]


def test_max_pages_is_not_overshot_by_pages_in_flight(open_frontier):
    frontier = open_frontier(A, max_pages=3, per_host=9)
    frontier.finish_page(frontier.start_next(), *"12345")
    leases = [frontier.start_next(), frontier.start_next()]
    assert isinstance(frontier.acquire_lease(), Wait)
    for lease in leases:
        frontier.finish_page(lease)
    assert frontier.acquire_lease() == Finished("max_pages")


def test_redirects_do_not_count_as_pages(open_frontier):
    frontier = open_frontier(A, max_pages=2)
    assert frontier.crawl_site({A: "home", A + "home": ["1"]}) == [A, A + "home", A + "1"]
    assert (frontier.get_counts().pages, frontier.get_counts().complete, frontier.finished) == (
        2,
        2,
        Finished(None),
    )


@pytest.mark.parametrize(
    ("limit", "value"),
    [("bytes", 250), ("seconds", 25), ("host_pages", 3), ("host_bytes", 250), ("host_seconds", 25)],
)
def test_reached_limit_is_reported(open_frontier, clock, limit, value):
    frontier = open_frontier(A, limits={limit: value})
    while lease := frontier.start_next():
        clock.now += 10
        frontier.finish_page(lease, *make_endless_links(lease), bytes=100, seconds=10)
    assert (frontier.get_counts().pages, frontier.finished) == (3, Finished(f"limits.{limit}"))


def test_domain_overrides_limits(open_frontier):
    overrides = {"a.test": {"limits": {"host_pages": 2}}, "b.test": {"max_hops": 1}}
    frontier = open_frontier(A, B, overrides=overrides)
    frontier.crawl_site(make_endless_links)
    assert [(host.name, host.pages) for host in frontier.list_hosts()] == [("a.test", 2), ("b.test", 4)]


def test_links_over_limit_are_dropped_with_note(open_frontier):
    frontier = open_frontier(A, limits={"links_per_page": 2})
    assert frontier.crawl_site({A: ["1", "1", "2", "3"]}) == [A, A + "1", A + "2"]
    assert next(frontier.iter_results()).notes == ["followed only 2 of 3 links (limits.links_per_page)"]


def test_do_not_follow_stores_page_without_its_links(open_frontier):
    site = {A: ["leaf", "branch"], A + "leaf": ["1"], A + "branch": ["2"]}
    assert open_frontier(A, links={"do_not_follow": ["leaf"]}).crawl_site(site) == [
        A,
        A + "leaf",
        A + "branch",
        A + "2",
    ]


def test_only_first_url_variant_is_fetched(open_frontier):
    site = {A: ["Page?utm_source=x", "page", "PAGE;jsessionid=1"]}
    assert open_frontier(A, links={"ignore_case": True}).crawl_site(site) == [A, A + "Page?utm_source=x"]


def test_redirect_to_url_variant_is_followed(open_frontier):
    site = {A: ["p?utm_source=x"], A + "p?utm_source=x": "p", A + "p": ["next"]}
    assert open_frontier(A).crawl_site(site) == [A, A + "p?utm_source=x", A + "p", A + "next"]


def test_a_seed_that_redirects_within_its_site_widens_the_scope(open_frontier):
    news_url = "https://news.a.test/en/"
    assert open_frontier(A).crawl_site({A: news_url, news_url: ["1", "/fr/"]}) == [
        A,
        news_url,
        news_url + "1",
    ]


@pytest.mark.parametrize("landing_url", [B, "http://a.test:8080/"])
def test_a_seed_that_redirects_to_another_site_gives_the_landing_page_only(open_frontier, landing_url):
    frontier = open_frontier(A)
    lease = frontier.follow_redirect(frontier.start_next(), landing_url)
    frontier.finish_page(lease, "1")
    assert lease.is_off_site
    assert frontier.count_skipped_urls() == {"outside the scope": 1}


def test_redirect_is_allowed_only_to_own_leases(open_frontier):
    frontier = open_frontier(A, A + "other")
    first, _other = frontier.start_next(), frontier.start_next()
    cookie_check = frontier.follow_redirect(first, A + "check")
    assert frontier.follow_redirect(cookie_check, A).allowed
    assert frontier.follow_redirect(cookie_check, A + "other") == Verdict(
        False, "another page load is fetching it"
    )


def test_redirect_is_allowed_through_known_redirect(open_frontier):
    frontier = open_frontier(A, A + "other")
    first, other = frontier.start_next(), frontier.start_next()
    assert not frontier.follow_redirect(first, A + "other").allowed
    assert frontier.follow_redirect(other, A) == Verdict(True, "it is known to redirect")


def test_a_seed_with_its_own_scope_does_not_widen_the_others(open_frontier):
    site = {A: ["http://c.test/"], B: ["http://d.test/"], "http://d.test/": ["deeper"]}
    visited = open_frontier(A, {"url": B, "scope": "any", "max_hops": 1}).crawl_site(site)
    assert sorted(visited) == [A, B, "http://d.test/"]


@pytest.mark.parametrize("scope", ["prefix", "host", "domain"])
def test_added_seed_queues_rejected_links(open_frontier, scope):
    frontier = open_frontier(A, scope=scope)
    frontier.crawl_site({A: ["http://www.b.test/docs/1"]})
    frontier.add_seeds([Seed(url=B + "docs/"), Seed(url=A)])
    assert sorted(frontier.crawl_site({})) == [B + "docs/", "http://www.b.test/docs/1"]


def test_new_exclusion_also_drops_queued_urls(open_frontier):
    frontier = open_frontier(A)
    frontier.finish_page(frontier.start_next(), "tag/1", "tag/2", "post")
    assert frontier.update_settings(frontier.settings.model_copy(update={"exclude": ["/tag/"]})) == 2
    assert frontier.crawl_site({A + "post": ["tag/3"]}) == [A + "post"]
    assert frontier.count_skipped_urls() == {"it matches the exclude pattern /tag/": 3}


def test_sitemap_entries_are_checked_against_scope(open_frontier):
    frontier = open_frontier(A + "docs/", links={"extra_hops": 1})
    frontier.finish_page(frontier.start_next())
    frontier.add_sitemaps([A + "sitemap.xml"] * 2, via=A + "robots.txt")
    redirected_lease = frontier.start_next()
    sitemap = frontier.follow_redirect(redirected_lease, A + "map.xml")
    frontier.add_sitemap_entries(sitemap, [Link(A + "docs/orphan"), Link(A + "shop")])
    frontier.finish_lease(redirected_lease, None)
    frontier.finish_lease(sitemap, None)

    assert sitemap.is_sitemap
    assert frontier.crawl_site({}) == [A + "docs/orphan"]
    assert [(result.hops, result.via) for result in frontier.iter_results()] == [
        (0, None),
        (1, A + "map.xml"),
    ]


def test_sitemap_nesting_is_limited(open_frontier):
    frontier = open_frontier()
    frontier.add_sitemaps([A + "map"], via=A)
    while lease := frontier.start_next():
        frontier.add_sitemaps([lease.candidate.url + "1"], via=lease.candidate.url)
        frontier.finish_lease(lease, None)
    assert frontier.count_skipped_urls() == {"trap: sitemaps nested more than 5 deep (built-in limit)": 1}


def test_sitemap_redirect_limit_uses_domain_override(open_frontier):
    frontier = open_frontier(overrides={"a.test": {"traps": {"redirects": 2}}})
    frontier.add_sitemaps([A + "map"], via=A)
    chain = [frontier.start_next()]
    while isinstance(
        redirected_lease := frontier.follow_redirect(chain[-1], chain[-1].candidate.url + "x"), Lease
    ):
        chain.append(redirected_lease)
    assert len(chain) == 3


def test_redirect_chain_is_limited(open_frontier):
    frontier = open_frontier(A)
    assert len(frontier.crawl_site(lambda url: url + "x")) == 21
    assert frontier.count_skipped_urls() == {"trap: more than 20 redirects in a row (traps.redirects)": 1}


def test_token_variants_are_limited(open_frontier):
    frontier = open_frontier(A, traps={"variants": 5})
    tokens = iter(range(10**12, 10**13))
    visited = frontier.crawl_site(lambda url: [f"/?t={next(tokens)}", f"/?t={next(tokens)}", "/about"])
    assert len(visited) < 20
    assert [reason.endswith("(traps.variants)") for reason in frontier.count_skipped_urls()] == [True]


@pytest.mark.parametrize(
    ("query", "text"), [("?id={}", "the same"), ("?sku=A7b-00x-{}", "{}"), ("?id=item{:08}", "the same")]
)
def test_catalog_is_not_a_trap(open_frontier, query, text):
    frontier = open_frontier(A, max_hops=99, traps={"variants": 5})
    for number in range(1, 20):
        lease = frontier.start_next()
        assert isinstance(lease, Lease)
        frontier.finish_page(lease, query.format(number), text=text.format("i" * number))
    assert frontier.count_skipped_urls() == {}


def test_long_pagination_preserves_hop_counts(open_frontier):
    frontier = open_frontier(A + "?0", max_hops=30)
    frontier.crawl_site(lambda url: [f"?{int(url.partition('?')[2]) + 1}"])
    assert [result.hops for result in frontier.iter_results()] == list(range(31))


def test_update_result_replaces_outcome(open_frontier):
    frontier = open_frontier(A)
    lease = frontier.start_next()
    frontier.finish_page(lease)
    frontier.update_result(make_result(lease, Outcome.BLOCKED))
    assert [result.outcome for result in frontier.iter_results()] == ["blocked"]
    assert (frontier.get_counts().complete, frontier.get_counts().blocked, frontier.get_counts().pages) == (
        0,
        1,
        1,
    )

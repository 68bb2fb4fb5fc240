"""Pages that fail while their host is down are fetched once it has recovered."""

from collections import Counter

import pytest

from browsercrawl.model import Outcome
from tests.frontier.harness import make_result

ORIGIN = "http://a.test/"


def make_urls(count):
    return [f"{ORIGIN}{index}" for index in range(count)]


def run_crawl(frontier, is_failing):
    """Returns the number of requests for each URL."""
    request_counts = Counter()
    while lease := frontier.start_next():
        request_counts[lease.candidate.url] += 1
        if not is_failing(lease.candidate.url):
            frontier.finish_page(lease, bytes=100)
        elif not frontier.schedule_retry(lease, is_host_error=True):
            frontier.finish_lease(
                lease, make_result(lease, Outcome.FAILED, 503, reason="the server answered 503")
            )
    return request_counts


def make_outage(clock, first_url, seconds):
    end_times = []

    def is_failing(url):
        if url == first_url and not end_times:
            end_times.append(clock.now + seconds)
        return bool(end_times) and clock.now < end_times[0]

    return is_failing


@pytest.mark.parametrize(("page_count", "seconds"), [(30, 5), (30, 20), (30, 70), (5, 20), (5, 55)])
def test_every_page_is_complete_after_an_outage(open_frontier, clock, page_count, seconds):
    urls = make_urls(page_count)
    frontier = open_frontier(*urls)
    run_crawl(frontier, make_outage(clock, urls[3], seconds))
    counts = frontier.get_counts()
    assert (counts.pages, counts.complete, counts.failed, counts.queued) == (page_count, page_count, 0, 0)


@pytest.mark.parametrize("page_count", [4, 5, 12, 200])
def test_a_host_that_never_recovers_ends_the_crawl(open_frontier, clock, page_count):
    urls, start_time = make_urls(page_count), clock.now
    frontier = open_frontier(*urls)
    run_crawl(frontier, make_outage(clock, urls[3], float("inf")))
    assert clock.now - start_time < 180
    assert frontier.get_counts().complete == 3


def test_pages_that_failed_before_a_pause_are_fetched_when_the_host_is_tried_again(open_frontier, clock):
    urls = make_urls(30)
    frontier = open_frontier(*urls)
    run_crawl(frontier, make_outage(clock, urls[3], 300))
    assert frontier.get_paused_hosts()
    clock.now += 700
    run_crawl(frontier, lambda _: False)
    assert frontier.get_counts().complete == 30


@pytest.mark.parametrize(("attempts", "max_requests"), [(1, 1), (3, 5)])
def test_broken_pages_on_a_working_host_get_few_requests(open_frontier, attempts, max_requests):
    urls = make_urls(40)
    broken_urls = {*urls[5:8], *urls[20:30:3]}
    frontier = open_frontier(*urls, pace={"attempts": attempts})
    request_counts = run_crawl(frontier, broken_urls.__contains__)
    assert max(request_counts.values()) <= max_requests
    assert (frontier.get_counts().failed, frontier.get_paused_hosts()) == (len(broken_urls), {})


def test_an_unread_sitemap_is_listed_until_a_retry_reads_it(open_frontier):
    frontier, sitemap_url = open_frontier(ORIGIN), f"{ORIGIN}sitemap.xml"
    frontier.add_sitemaps([sitemap_url], ORIGIN)
    run_crawl(frontier, sitemap_url.__eq__)
    assert frontier.get_unread_sitemaps() == {sitemap_url: "the server answered 503"}
    assert (frontier.count_skipped_urls(), frontier.get_counts().pages) == ({}, 1)
    assert frontier.get_history(sitemap_url).state == "unread"

    frontier.recover_queue([Outcome.FAILED])
    assert list(run_crawl(frontier, lambda _: False)) == [sitemap_url]
    assert frontier.get_unread_sitemaps() == {}

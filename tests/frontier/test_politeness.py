from datetime import UTC, datetime
from itertools import pairwise

import pytest

from browsercrawl.frontier.models import Finished, HostUsage, Lease, StoredRobots, Wait
from browsercrawl.model import Outcome
from tests.frontier.harness import make_result

A, B = "http://a.test/", "http://b.test/"
PAGES = [A + str(number) for number in range(4)]
ROBOTS = StoredRobots(200, b"Crawl-delay: 7", datetime(2027, 1, 2, tzinfo=UTC))


def measure_start_intervals(frontier, **usage):
    starts = []
    while lease := frontier.start_next():
        starts.append(frontier.clock.now)
        frontier.finish_page(lease, **usage)
    return [round(later - earlier, 1) for earlier, later in pairwise(starts)]


def fail_all_urls(frontier):
    while lease := frontier.start_next():
        if not frontier.schedule_retry(lease, is_host_error=True):
            frontier.finish_lease(lease, make_result(lease, Outcome.FAILED, None))


@pytest.mark.parametrize(
    ("values", "usage", "expected"),
    [
        ({"delay": 2}, {"response_seconds": 0.1}, [2, 2, 2]),
        ({"delay": 1, "pace": {"delay_factor": 2, "max_delay": 6.5}}, {"response_seconds": 4}, [4, 6, 6.5]),
        ({"delay": 0}, {"response_seconds": 4}, [0, 0, 0]),
        ({"pace": {"pages_per_minute": 20}}, {}, [3, 3, 3]),
        ({"pace": {"bytes_per_second": 100}}, {"bytes": 500}, [5, 5, 5]),
        ({"overrides": {"a.test": {"delay": 9}}}, {}, [9, 9, 9]),
    ],
)
def test_page_starts_respect_delay(open_frontier, values, usage, expected):
    assert measure_start_intervals(open_frontier(*PAGES, **values), **usage) == expected


@pytest.mark.parametrize(("max_crawl_delay", "interval"), [(300, 7), (4, 4)])
def test_crawl_delay_applies_with_zero_delay_setting(open_frontier, max_crawl_delay, interval):
    frontier = open_frontier(*PAGES, pace={"max_crawl_delay": max_crawl_delay})
    frontier.store_robots("http://a.test", ROBOTS, 7)
    assert measure_start_intervals(frontier) == [interval] * 3
    assert frontier.get_robots("http://a.test") == ROBOTS


def test_crawl_delay_limits_concurrency_to_one(open_frontier, clock):
    frontier = open_frontier(*PAGES)
    frontier.store_robots("http://a.test", ROBOTS, 7)
    frontier.start_next()
    clock.now += 20
    assert isinstance(frontier.acquire_lease(), Wait)


def test_delay_counts_from_request_start(open_frontier, clock):
    frontier = open_frontier(*PAGES, delay=0.5)
    first = frontier.acquire_lease()
    clock.now += 20
    assert isinstance(frontier.acquire_lease(), Wait)
    frontier.mark_started(first)
    assert frontier.acquire_lease().seconds == pytest.approx(0.5, abs=0.01)


def test_a_second_page_waits_until_robots_txt_is_known(open_frontier):
    frontier = open_frontier(*PAGES, per_host=3)
    first = frontier.acquire_lease()
    assert isinstance(frontier.acquire_lease(), Wait)
    frontier.store_robots("http://a.test", ROBOTS, None)
    frontier.mark_started(first)
    assert [type(frontier.acquire_lease()) for _ in range(3)] == [Lease, Lease, Wait]


def test_a_skipped_page_costs_no_delay(open_frontier):
    frontier = open_frontier(*PAGES, delay=9)
    frontier.skip_url(frontier.acquire_lease(), "forbidden")
    assert isinstance(frontier.acquire_lease(), Lease)
    assert frontier.count_skipped_urls() == {"forbidden": 1}


def test_saturated_host_does_not_block_other_hosts(open_frontier):
    frontier = open_frontier(*PAGES, B)
    assert sorted(frontier.start_next().host for _ in range(3)) == ["a.test", "a.test", "b.test"]
    assert isinstance(frontier.acquire_lease(), Wait)


def test_redirect_respects_target_host_delay(open_frontier, clock):
    frontier = open_frontier(A, B, delay=9)
    from_a, from_b = frontier.start_next(), frontier.start_next()
    frontier.finish_page(from_b)
    start_time = clock.now
    assert not frontier.follow_redirect(from_a, B + "page").allowed
    assert frontier.start_next().candidate.url == B + "page"
    assert clock.now - start_time > 8.9


def test_new_delay_applies_immediately(open_frontier):
    frontier = open_frontier(*PAGES, delay=60)
    frontier.finish_page(frontier.start_next())
    frontier.update_settings(frontier.settings.model_copy(update={"delay": 0}))
    assert isinstance(frontier.acquire_lease(), Lease)


def test_retry_after_delays_only_its_host(open_frontier, clock):
    frontier = open_frontier(*PAGES, B)
    start_time = clock.now
    assert frontier.schedule_retry(frontier.start_next(), is_host_error=True, retry_after=40)
    frontier.finish_page(other := frontier.start_next())
    assert (other.host, clock.now - start_time < 1) == ("b.test", True)
    retry_lease = frontier.start_next()
    assert (retry_lease.candidate.url, retry_lease.attempt, clock.now - start_time >= 40) == (
        PAGES[0],
        2,
        True,
    )


def test_long_retry_after_pauses_host_until_it_expires(open_frontier, clock):
    frontier = open_frontier(*PAGES)
    lease = frontier.start_next()
    assert not frontier.schedule_retry(lease, is_host_error=True, retry_after=86_400)
    frontier.finish_lease(lease, make_result(lease, Outcome.BLOCKED, 429))
    frontier.recover_queue()
    assert frontier.acquire_lease() == Finished()
    assert "86,400 s" in frontier.get_paused_hosts()["a.test"]

    clock.now += 86_400
    frontier.recover_queue([Outcome.BLOCKED])
    assert frontier.crawl_site({}) == PAGES


def test_retries_back_off_exponentially(open_frontier, clock):
    frontier = open_frontier(A, pace={"attempts": 4})
    times = []
    while frontier.schedule_retry(frontier.start_next(), is_host_error=False):
        times.append(clock.now)
    assert [round(later - earlier) for earlier, later in pairwise([*times, clock.now])] == [1, 2, 4]


@pytest.mark.parametrize(("has_responded", "max_seconds"), [(False, 15), (True, 120)])
def test_unreachable_host_is_paused_retryably(open_frontier, clock, has_responded, max_seconds):
    frontier = open_frontier(*(A + str(number) for number in range(200)))
    frontier.finish_page(frontier.start_next(), bytes=int(has_responded))
    start_time = clock.now
    fail_all_urls(frontier)
    assert clock.now - start_time < max_seconds
    assert frontier.get_paused_hosts() == {"a.test": "it failed on 10 pages in a row"}

    frontier.recover_queue([Outcome.FAILED])
    assert len(frontier.crawl_site({})) == 199


def test_blocking_host_backs_off_exponentially(open_frontier, clock):
    frontier = open_frontier(*PAGES)
    start_time = clock.now
    while lease := frontier.start_next():
        frontier.finish_lease(lease, make_result(lease, Outcome.BLOCKED), usage=HostUsage(bytes=100))
    assert round(clock.now - start_time) == 1 + 2 + 4


def test_scattered_failures_do_not_pause_a_host(open_frontier):
    frontier = open_frontier(*(A + str(number) for number in range(10, 40)), pace={"attempts": 1})
    while lease := frontier.start_next():
        if lease.candidate.url[-1] in "02468" and not frontier.schedule_retry(lease, is_host_error=True):
            frontier.finish_lease(lease, make_result(lease, Outcome.FAILED, None))
        else:
            frontier.finish_page(lease)
    assert (frontier.get_counts().complete, frontier.get_counts().failed) == (15, 15)


def test_paused_host_is_probed_at_increasing_intervals(open_frontier, clock):
    frontier = open_frontier(*(A + str(number) for number in range(20)), pace={"attempts": 1})
    fail_all_urls(frontier)
    assert "a.test" in frontier.get_paused_hosts()

    for minutes in (10, 20):
        clock.now += minutes * 60 - 5
        assert frontier.acquire_lease() == Finished()
        clock.now += 30
        failed = frontier.get_counts().failed
        fail_all_urls(frontier)
        assert frontier.get_counts().failed == failed + 1

    clock.now += 41 * 60
    assert len(frontier.crawl_site({})) == 8
    assert frontier.get_paused_hosts() == {}

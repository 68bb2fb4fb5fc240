"""Several workers on one frontier."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.frontier import Frontier
from browsercrawl.frontier.location import copy_frontier
from browsercrawl.frontier.models import Finished, Lease, Wait
from browsercrawl.model import Link
from browsercrawl.settings.model import Settings
from browsercrawl.util.retry import OutageError
from tests.frontier.harness import FrontierHarness, make_result

A, B = "http://a.test/", "http://b.test/"
LEASE = Settings().cluster.lease
postgresql_only = pytest.mark.parametrize(
    "database_url", [pytest.param("postgresql", marks=pytest.mark.outside)], indirect=True
)


@pytest.fixture
def register_worker(open_frontier):
    def add_worker(name, *seeds, **values):
        worker = open_frontier(*seeds, worker=name, bucket="s3://bucket", **values)
        worker.open_registration()
        assert worker.send_heartbeat()
        return worker

    return add_worker


def test_new_worker_preserves_other_leases(register_worker):
    first = register_worker("first", A)
    lease = first.start_next()
    assert isinstance(register_worker("second", A).acquire_lease(), Wait)
    assert first.finish_page(lease)


def test_only_pending_uploads_of_dead_worker_are_requeued(register_worker, clock):
    dead, alive = register_worker("dead", A), register_worker("alive", A)
    dead.finish_page(dead.start_next(), "1", "2")
    dead.mark_uploaded("dead", dead.finished_count)
    dead.finish_page(dead.start_next())
    alive.finish_page(alive.start_next())
    for _ in range(2):
        assert alive.get_counts().pages == 3
        clock.now += LEASE * 0.6
        alive.send_heartbeat()
    assert (alive.list_workers(), alive.get_counts().pages) == (["alive"], 2)
    assert alive.crawl_site({}) == [A + "1"]


def test_registration_closes_only_without_workers(register_worker):
    worker = register_worker("only", A)
    assert not worker.close_registration()
    worker.unregister_workers("only")
    assert worker.close_registration()
    assert not worker.send_heartbeat()


def test_copied_frontier_resumes(open_frontier, database_url, clock, tmp_path):
    other_url = make_sqlite_url(tmp_path / "elsewhere.db")
    with FrontierHarness(other_url, clock, [A], {}) as source:
        source.finish_page(source.start_next(), "1", "2")
    copy_frontier(other_url, database_url)
    assert open_frontier(A).crawl_site({A + "1": ["3", "2"]}) == [A + "1", A + "2", A + "3"]
    copy_frontier(database_url, other_url)
    with Frontier(other_url, Settings()) as target:
        assert [page.url for page in target.iter_results()] == [A, A + "1", A + "2", A + "3"]


@pytest.mark.parametrize("max_pages", [None, 70])
def test_concurrent_workers_visit_each_page_once(database_url, max_pages):
    pages = [f"http://site{number % 5}.test/{number}" for number in range(120)]
    sample = random.Random(1).sample
    site = {
        url: [*pages[2 * number + 1 : 2 * number + 3], *sample(pages, 5)] for number, url in enumerate(pages)
    }
    values = {"seeds": [{"url": pages[0]}], "scope": "any", "delay": 0, "robots": "ignore"}
    settings = Settings.model_validate(values | {"max_pages": max_pages})

    def run_worker(frontier):
        visited = []
        while not isinstance(lease := frontier.acquire_lease(), Finished):
            while isinstance(lease, Lease):
                frontier.mark_started(lease)
                url = lease.candidate.url
                visited.append(url)
                redirect_result = (
                    frontier.follow_redirect(lease, site[url][-1])
                    if url.endswith("7") and not max_pages
                    else None
                )
                assert frontier.finish_lease(lease, make_result(lease), [*map(Link, site[url])])
                lease = redirect_result
        return visited

    with ExitStack() as stack, ThreadPoolExecutor(4) as threads:
        workers = [stack.enter_context(Frontier(database_url, settings, str(name))) for name in range(4)]
        workers[0].add_seeds(settings.seeds)
        visited = [url for worker_urls in threads.map(run_worker, workers) for url in worker_urls]
        counts, hosts = workers[0].get_counts(), workers[0].list_hosts()
    assert len(visited) == len(set(visited)) == counts.pages == (max_pages or len(pages))
    assert (sum(host.queued for host in hosts), sum(host.active for host in hosts)) == (counts.queued, 0)


@postgresql_only
def test_acquire_lease_does_not_block_on_locks(open_frontier):
    busy, other = open_frontier(A, B, "http://c.test/"), open_frontier(A, B, "http://c.test/")
    assert other.start_next().host == "a.test"
    with busy._begin_transaction() as transaction:
        transaction.lock_host("b.test")
        assert other.start_next().host == "c.test"
        assert isinstance(other.acquire_lease(), Wait)
    assert other.start_next().host == "b.test"


@postgresql_only
def test_leases_survive_database_restart(open_frontier, postgres, clock):
    first, second = open_frontier(A), open_frontier(A)
    lease = first.start_next()
    postgres.crash()
    clock.now += 2 * LEASE
    second.retry_policy.on_outage = lambda _: postgres.start()
    assert isinstance(second.acquire_lease(), Wait)
    assert first.finish_page(lease)


@postgresql_only
def test_outage_timeout_error_omits_password(open_frontier, postgres):
    frontier = open_frontier(A, cluster={"outage": 0.2})
    postgres.crash()
    try:
        with pytest.raises(OutageError, match=r"crawler@127\.0\.0\.1") as raised:
            frontier.acquire_lease()
    finally:
        postgres.start()
    assert "made-up" not in str(raised.value)

"""Jobs on one host share its rate limit."""

from itertools import pairwise
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.batch.host_scheduler import HostScheduler
from browsercrawl.batch.job import BatchJob
from browsercrawl.batch.results import JobResult, JobStatus
from browsercrawl.settings.model import Settings

COMPLETE = JobResult(JobStatus.COMPLETE)


def make_job(host, number, *, is_crawl=False):
    settings = Settings(seeds=[{"url": f"https://{host}.example/{number}"}], follow_links=is_crawl, delay=1)
    return BatchJob("", Path(f"{host}-{number}"), settings)


def simulate_schedule(scheduler, get_duration, result=COMPLETE):
    """Run every job that can start. Returns (job, start, end) tuples in start order."""
    now, running, spans = 0, [], []
    while running or scheduler.next_start_time is not None:
        while started := scheduler.pop_ready_job(now):
            spans.append((started, now, now + get_duration(started)))
            running.append(spans[-1])
        event_times = [end for _, _, end in running] + (
            [] if scheduler.next_start_time is None else [scheduler.next_start_time]
        )
        now = min(event_times, default=now)
        for span in [span for span in running if span[2] <= now]:
            running.remove(span)
            scheduler.finish_job(span[0], result, now)
    return spans


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans(), st.sampled_from([0.1, 1, 7])), max_size=20))
def test_every_job_runs_once_within_host_limits(rows):
    jobs = [make_job(host, number, is_crawl=is_crawl) for number, (host, is_crawl, _) in enumerate(rows)]
    seconds = {job.directory: row[2] for job, row in zip(jobs, rows, strict=True)}
    spans = simulate_schedule(HostScheduler(jobs), lambda job: seconds[job.directory])
    assert sorted(job.directory for job, _, _ in spans) == sorted(seconds)
    for host in {job.host for job in jobs}:
        host_spans = [span for span in spans if span[0].host == host]
        assert host_spans[0][1] == 0
        assert all(later[1] >= earlier[1] + 1 for earlier, later in pairwise(host_spans))
        for _, start_time, _ in host_spans:
            concurrent_jobs = [job for job, start, end in host_spans if start <= start_time < end]
            assert len(concurrent_jobs) <= (2 if all(job.is_single_page for job in concurrent_jobs) else 1)


def get_start_times(count, result=COMPLETE, shards=1):
    scheduler = HostScheduler([make_job("a", number) for number in range(count)], {"a.example": shards})
    return [start for _, start, _ in simulate_schedule(scheduler, lambda _: 5, result)]


def test_single_pages_overlap_once_the_first_has_read_robots_txt():
    assert get_start_times(4) == [0, 5, 6, 10]


def test_crawl_delay_counts_from_the_end_of_a_job():
    assert get_start_times(3, JobResult(JobStatus.COMPLETE, crawl_delay=10)) == [0, 15, 30]


def test_shards_divide_host_rate():
    assert get_start_times(3, shards=8) == [0, 8, 16]


def test_jobs_of_blocking_host_are_postponed():
    assert len(get_start_times(50, JobResult(JobStatus.FAILED, is_blocked=True))) == 11

"""Checks the arrival times of requests against a politeness delay."""

from itertools import combinations


def assert_rate_limited(request_times: list[float], delay: float, *, not_before: float) -> None:
    """Assert that requests were sent `delay` seconds apart, the first of them after `not_before`.

    A loaded machine can deliver one request late, close to the next, so each window of consecutive requests
    may be short by one `delay`. A burst of three fails, even after a long stall.
    """
    times = list(enumerate(sorted(request_times)))
    for index, time in times:
        assert time - not_before >= index * delay, f"request {index} was early: {request_times}"
    for (first, first_time), (last, last_time) in combinations(times, 2):
        assert last_time - first_time >= (last - first - 1) * delay, (
            f"requests {first} to {last} were a burst: {request_times}"
        )

"""The concurrency limit, and the assignment of pages to slots."""

from functools import partial
from itertools import count, groupby

import pytest

from browsercrawl.crawl.scheduler import ConcurrencyController


@pytest.mark.parametrize(
    ("cpu_percent", "pages_start", "expected"), [(100, True, 3), (40, True, 6), (100, False, 6)]
)
def test_concurrency_grows_only_if_cpu_is_idle_or_pages_stall(cpu_percent, pages_start, expected):
    controller = ConcurrencyController(3, 6, lambda: cpu_percent, count().__next__)
    for _ in range(20):
        controller.record_saturation()
        if pages_start:
            controller.record_page_start()
    assert controller.concurrency == expected


def test_slot_keeps_its_host_while_the_host_has_queued_pages(cli, new_server):
    visited_servers, seeds = [], []

    def respond(server, handler):
        visited_servers.append(server)
        handler.reply("<p>page")

    for server in (new_server(), new_server()):
        for index in range(3):
            seeds.append(server.url(f"/{index}"))
            server.routes[f"/{index}"] = partial(respond, server)
    cli.capture(*seeds, "--delay", 0, "--workers", 1, "--screenshot", "none").expect(0)
    assert [len(list(group)) for _, group in groupby(visited_servers)] == [3, 3]

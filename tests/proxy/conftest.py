import logging

import pytest

from tests.proxy.harness import ProxyHarness


@pytest.fixture
def new_harness(tmp_path, caplog):
    harnesses = []

    def create_harness(seed, **values):
        harnesses.append(ProxyHarness(tmp_path / f"crawl-{len(harnesses)}", seed, **values))
        return harnesses[-1]

    yield create_harness
    for instance in harnesses:
        instance.close()
    assert [entry.message for entry in caplog.get_records("call") if entry.levelno >= logging.ERROR] == []


@pytest.fixture
def harness(new_harness, server):
    return new_harness(server.origin)

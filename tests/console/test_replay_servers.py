import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from browsercrawl.console import cli_process, replay_servers
from browsercrawl.console.store import StateConflictError
from browsercrawl.storage.directory import CrawlDirectory
from tests.support.waiting import wait_until

FAKE_SERVER_SCRIPT = """
import pathlib, sys, time
path = pathlib.Path(sys.argv[2])
path.touch()
if path.name != "hung":
    print("http://replay.localhost/", flush=True)
time.sleep(600)
"""


@pytest.fixture(autouse=True)
def fake_server(monkeypatch):
    monkeypatch.setattr(cli_process, "CLI_COMMAND", (sys.executable, "-c", FAKE_SERVER_SCRIPT))


def test_a_hung_server_times_out(tmp_path):
    with pytest.raises(StateConflictError, match="did not start within"):
        replay_servers.ReplayServerPool([], start_timeout=0.1).start_server(CrawlDirectory(tmp_path / "hung"))


def test_a_hung_server_blocks_no_other_replay(tmp_path):
    with ThreadPoolExecutor(1) as executor, closing(replay_servers.ReplayServerPool([])) as servers:
        hung = executor.submit(servers.start_server, CrawlDirectory(tmp_path / "hung"))
        wait_until((tmp_path / "hung").exists)
        assert servers.start_server(CrawlDirectory(tmp_path / "working")) == "http://replay.localhost/"
        assert not hung.done()
    assert isinstance(hung.exception(), StateConflictError)

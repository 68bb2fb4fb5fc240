import asyncio
import signal

import pytest

from browsercrawl.process_pool import ProcessPool

ECHO_MODULE = """
import asyncio, os, signal, sys
from browsercrawl.process_pool import connect_to_parent

async def echo(parent):
    messages = parent.start_receiver()
    while (message := await messages.get()) is not None:
        if message == "exit":
            sys.exit(7)
        if isinstance(message, signal.Signals):
            os.kill(os.getpid(), message)
        parent.send_message(message)

asyncio.run(echo(connect_to_parent()))
"""


@pytest.fixture(autouse=True)
def echo_module(tmp_path, monkeypatch):
    (tmp_path / "echo_child.py").write_text(ECHO_MODULE)
    monkeypatch.syspath_prepend(tmp_path)


async def run_child(messages, on_message, exit_statuses):
    async def on_exit(_child, exit_status):
        exit_statuses.append(exit_status)

    pool = ProcessPool("echo_child", lambda _child, message: on_message(message), on_exit)
    pool.spawn_child()
    try:
        for message in messages:
            pool.broadcast_message(message)
        if messages:
            await pool.wait_for_children()
    finally:
        await pool.close()
    assert pool.children == []


@pytest.mark.parametrize(("last_message", "exit_status"), [("exit", 7), (signal.SIGKILL, -signal.SIGKILL)])
def test_messages_arrive_in_order_before_the_exit_status(last_message, exit_status):
    messages, replies, exit_statuses = [bytes(3_000_000), signal.SIGTERM, "text"], [], []
    asyncio.run(run_child([*messages, last_message], replies.append, exit_statuses))
    assert (replies, exit_statuses) == (messages, [exit_status])


def test_close_ends_a_child_without_reporting_it():
    exit_statuses = []
    asyncio.run(run_child([], print, exit_statuses))
    assert exit_statuses == []


def test_callback_error_ends_the_child_and_is_raised():
    exit_statuses = []
    with pytest.raises(ZeroDivisionError):
        asyncio.run(run_child([0], lambda divisor: 1 / divisor, exit_statuses))
    assert exit_statuses == [0]

import asyncio

import pytest

from browsercrawl.util.concurrency import run_until


async def wait_for_cancellation(cleanups):
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        cleanups.append("done")


async def raise_error():
    raise ValueError("from the interrupt")


def test_main_result_is_returned_after_the_interrupt_is_cleaned_up():
    cleanups = []
    assert asyncio.run(run_until(asyncio.sleep(0, "result"), wait_for_cancellation(cleanups))) == "result"
    assert cleanups == ["done"]


def test_interrupt_cancels_main():
    cleanups = []
    assert asyncio.run(run_until(wait_for_cancellation(cleanups), asyncio.sleep(0, "ignored"))) is None
    assert cleanups == ["done"]


def test_interrupt_error_propagates():
    with pytest.raises(ValueError, match="from the interrupt"):
        asyncio.run(run_until(wait_for_cancellation([]), raise_error()))

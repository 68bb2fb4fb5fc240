"""Helpers for asyncio tasks and futures."""

import asyncio
from collections.abc import Awaitable
from typing import Any


def ignore_unretrieved_exception[F: asyncio.Future[Any]](future: F) -> F:
    """Suppress asyncio's "exception was never retrieved". For errors that the next call raises too."""
    future.add_done_callback(lambda done: done.cancelled() or done.exception())
    return future


async def run_until[T](main: Awaitable[T], *interrupts: Awaitable[object]) -> T | None:
    """Return the result of `main`, or None if one of `interrupts` completes first.

    If the first to complete raises an exception, it propagates. The others are cancelled and awaited.
    """
    main_task = asyncio.ensure_future(main)
    tasks: list[asyncio.Future[Any]] = [main_task, *map(asyncio.ensure_future, interrupts)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done:
            task.result()
    return main_task.result() if main_task in done else None

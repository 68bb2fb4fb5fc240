"""Closing a browser process leaves no unhandled asyncio error and no patched global."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor

import psutil

from browsercrawl.browser.launch import find_chromium
from browsercrawl.browser.process import BrowserProcess
from browsercrawl.browser.process_group import ProcessGroup
from browsercrawl.settings.page import PageSettings


async def close_during_health_check():
    loop_errors = []
    asyncio.get_running_loop().set_exception_handler(
        lambda _, context: loop_errors.append(context["message"])
    )
    process = BrowserProcess(PageSettings())
    await process.launch(find_chromium(None), "A" * 43 + "=")
    devtools = await process.browser.new_browser_cdp_session()
    processes = (await devtools.send("SystemInfo.getProcessInfo"))["processInfo"]
    browser = psutil.Process(next(info["id"] for info in processes if info["type"] == "browser"))

    browser.suspend()
    health_check = asyncio.create_task(process.check_health())
    await asyncio.sleep(0)
    health_check.cancel()
    browser.kill()
    await process.close()

    del health_check, process
    await asyncio.sleep(0)
    gc.collect()
    return loop_errors


def test_close_during_health_check_logs_no_error():
    with ThreadPoolExecutor() as thread:  # pytest-playwright may have a loop running in this one
        assert thread.submit(asyncio.run, close_during_health_check()).result() == []


async def start_two_drivers():
    """Returns `asyncio.create_subprocess_exec` as it is after two overlapping starts."""
    groups = [ProcessGroup(), ProcessGroup()]
    try:
        for driver in await asyncio.gather(*(group.driver for group in groups)):
            await driver.stop()
        return asyncio.create_subprocess_exec
    finally:
        await asyncio.gather(*(group.close() for group in groups))


def test_subprocess_patch_is_removed_after_driver_start():
    with ThreadPoolExecutor() as thread:
        function = thread.submit(asyncio.run, start_two_drivers()).result()
    assert function is asyncio.subprocess.create_subprocess_exec

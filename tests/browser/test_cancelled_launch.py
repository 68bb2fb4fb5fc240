"""Ctrl-C can cancel a launch at any point, as when verification begins."""

import subprocess
import sys

import pytest

SCRIPT = """
import asyncio, gc, sys
from browsercrawl.browser.launch import find_chromium
from browsercrawl.browser.process import BrowserProcess
from browsercrawl.settings.page import PageSettings

async def cancel_launch():
    process = BrowserProcess(PageSettings())
    launch = asyncio.create_task(process.launch(find_chromium(None), ""))
    await asyncio.sleep(0)
    if sys.argv[1] != "before spawn":
        await process._process_group.has_spawned.wait()
    if sys.argv[1] == "after driver start":
        await process._process_group.driver
        await asyncio.sleep(0.05)
    launch.cancel()
    await asyncio.wait([launch])
    assert launch.cancelled()
    gc.collect()

asyncio.run(cancel_launch())
"""


@pytest.mark.parametrize("phase", ["before spawn", "after spawn", "after driver start"])
def test_cancelled_launch_prints_nothing(chromium, phase):
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, phase], capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")

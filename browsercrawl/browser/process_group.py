"""Starts Playwright's driver with a minimal environment, and ensures that no child outlives this process."""

import asyncio
import logging
import os
import subprocess
import tempfile
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from playwright.async_api import Playwright, async_playwright

# Anything else in the environment may be a secret.
_INHERITED_VARIABLES = (
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "LANGUAGE",
    "TZ",
    "LD_LIBRARY_PATH",
    "CHROME_DEVEL_SANDBOX",
)
_DISPLAY_VARIABLES = ("DISPLAY", "XAUTHORITY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR")
_INHERITED_PREFIXES = ("LC_", "FONTCONFIG_", "XDG_DATA_", "XDG_CACHE_", "PW_LANG_", "PW_CLI_")

# The reaper's stdin ends when this process closes it or dies, even by SIGKILL. A Chromium whose group was not
# yet registered exits by itself after the driver, and may still write files meanwhile.
_REAPER_SCRIPT = """
while read -r group; do groups="$groups -$group"; count=$((count + 1)); done
kill -KILL $groups
[ "$count" = 2 ] || sleep 1
rm -rf "$1" || { sleep 1; rm -rf "$1"; }
"""

# When its driver dies, Playwright leaves this error in a future that is never awaited.
_DRIVER_EXIT_MESSAGE = "Connection closed while reading from the driver"

_starting_group: ContextVar[ProcessGroup] = ContextVar("starting_group")
_prestarted_groups: list[ProcessGroup] = []

# Screenshots pass through the driver as large strings, which would grow its heap by 30 MB.
_DRIVER_OPTIONS = "--max-semi-space-size=4"


class _SubprocessPatch:
    """Wraps `asyncio.create_subprocess_exec` while a driver starts, as Playwright has no spawn options.

    Calls from tasks without a `_starting_group` pass through unchanged.
    """

    def __init__(self) -> None:
        self._original = asyncio.create_subprocess_exec
        self._user_count = 0
        self._lock = threading.Lock()

    @contextmanager
    def apply(self) -> Iterator[None]:
        with self._lock:
            if not self._user_count:
                self._original = asyncio.create_subprocess_exec
                asyncio.create_subprocess_exec = self._create_subprocess
            self._user_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._user_count -= 1
                if not self._user_count:
                    asyncio.create_subprocess_exec = self._original

    async def _create_subprocess(self, *command: Any, **options: Any) -> asyncio.subprocess.Process:
        if not (group := _starting_group.get(None)):
            return await self._original(*command, **options)
        process = await self._original(*command, **options | group.get_spawn_options(options["env"]))
        group.add_process(process.pid)
        group.has_spawned.set()
        return process


_subprocess_patch = _SubprocessPatch()


class ProcessGroup:
    """One driver, its browser and their temporary directory, with a reaper process that cleans them up."""

    def __init__(self) -> None:
        # Never removed: the error is logged at garbage collection, which can come after close().
        logging.getLogger("asyncio").addFilter(_filter_driver_exit)
        temp_directory = tempfile.mkdtemp(prefix="browsercrawl-")
        self._environment = {
            "TMPDIR": temp_directory,
            "CHROME_CONFIG_HOME": temp_directory,
            "NODE_OPTIONS": _DRIVER_OPTIONS,
        }
        self.has_spawned = asyncio.Event()
        self._reaper = subprocess.Popen(
            ["/bin/sh", "-c", _REAPER_SCRIPT, "browsercrawl-reaper", temp_directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            start_new_session=True,
            bufsize=0,
        )

    @cached_property
    def driver(self) -> asyncio.Task[Playwright]:
        start_task = asyncio.create_task(self._start_driver())
        start_task.add_done_callback(lambda _: self.has_spawned.set())  # also if spawning failed
        return start_task

    def add_process(self, pid: int) -> None:
        """Register the process group of `pid` with the reaper."""
        assert self._reaper.stdin
        with suppress(ProcessLookupError, BrokenPipeError):
            self._reaper.stdin.write(b"%d\n" % os.getpgid(pid))

    async def close(self) -> None:
        """Kill the remaining processes, and remove the temporary directory."""
        assert self._reaper.stdin
        self._reaper.stdin.close()
        await asyncio.to_thread(self._reaper.wait)

    async def _start_driver(self) -> Playwright:
        _starting_group.set(self)  # for this task and the tasks that Playwright starts from it
        with _subprocess_patch.apply():
            return await async_playwright().start()

    def get_spawn_options(self, environment: dict[str, str]) -> dict[str, Any]:
        inherited = {
            name: value
            for name, value in environment.items()
            if name in _INHERITED_VARIABLES + _DISPLAY_VARIABLES or name.startswith(_INHERITED_PREFIXES)
        }
        # A new session does not receive the first Ctrl-C, after which the pages in flight still finish.
        return {"env": inherited | self._environment, "start_new_session": True, "stderr": subprocess.DEVNULL}


def acquire_process_group() -> ProcessGroup:
    return _prestarted_groups.pop() if _prestarted_groups else ProcessGroup()


@asynccontextmanager
async def prestart_driver() -> AsyncIterator[None]:
    """Start the first browser's driver now, so that it initializes in parallel with this process."""
    group = ProcessGroup()
    driver = group.driver
    _prestarted_groups.append(group)
    try:
        await group.has_spawned.wait()
        yield
    finally:
        if group in _prestarted_groups:
            _prestarted_groups.remove(group)
            with suppress(Exception):  # the driver was never used
                await (await driver).stop()
            await group.close()


def _filter_driver_exit(record: logging.LogRecord) -> bool:
    return _DRIVER_EXIT_MESSAGE not in record.getMessage()

"""Child processes that exchange pickled messages with their parent. Crawls and batches both use them.

Messages may contain secrets, so they go over a socket pair, never through arguments or the environment.
"""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any


@dataclass(frozen=True)
class StopRequest:
    """The message that forwards the parent's shutdown request to a child."""

    reason: str
    immediate: bool


class ChildProcess:
    """The parent's handle on `python -m module`. The module must call `connect_to_parent`."""

    def __init__(self, module: str, stdout: int | None) -> None:
        self._connection, child_connection = Pipe()
        with child_connection:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(child_connection.fileno())],
                # The calling program may import browsercrawl or its plug-ins from a modified sys.path.
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                pass_fds=[child_connection.fileno()],
                start_new_session=True,  # only the parent receives Ctrl-C
            )
        # A large message blocks until the child has started, so one thread sends them in order.
        self._sender = ThreadPoolExecutor(1, "process-pool")
        self.is_connected = True

    def send_message(self, message: object) -> None:
        """Does not block. A message to a dead child is dropped; the pool reports the exit."""
        if self.is_connected:
            self._sender.submit(self._connection.send_bytes, pickle.dumps(message))

    async def receive_messages(self, on_message: Callable[[Any], None]) -> None:
        """Call `on_message` for each message, until the child closes the connection."""
        loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._connection.fileno(), is_readable.set)
        try:
            while await is_readable.wait():
                is_readable.clear()
                while self._connection.poll():
                    try:
                        message = self._connection.recv()
                    except EOFError, OSError:
                        return
                    on_message(message)
        finally:
            loop.remove_reader(self._connection.fileno())

    async def close(self) -> int:
        """Disconnect, which makes the child exit, and return its exit status."""
        if self.is_connected:
            self.is_connected = False
            self._sender.submit(self._connection.close)
            self._sender.shutdown(wait=False)
        return await asyncio.to_thread(self._process.wait)


class ProcessPool:
    """Starts child processes on demand, and passes their messages and exit statuses to callbacks.

    `on_exit` is not called for the children that `close` terminates.
    """

    def __init__(
        self,
        module: str,
        on_message: Callable[[ChildProcess, Any], None],
        on_exit: Callable[[ChildProcess, int], Awaitable[None]],
        *,
        stdout: int | None = None,
    ) -> None:
        self._module, self._stdout = module, stdout
        self._on_message, self._on_exit = on_message, on_exit
        self._supervisors: dict[ChildProcess, asyncio.Task[None]] = {}

    @property
    def children(self) -> list[ChildProcess]:
        """The children that can still receive messages."""
        return [child for child in self._supervisors if child.is_connected]

    def spawn_child(self) -> ChildProcess:
        child = ChildProcess(self._module, self._stdout)
        self._supervisors[child] = asyncio.create_task(self._supervise_child(child))
        return child

    def broadcast_message(self, message: object) -> None:
        for child in self.children:
            child.send_message(message)

    async def wait_for_children(self) -> None:
        """Wait until every child has exited. Raises the first exception from a callback."""
        await asyncio.gather(*self._supervisors.values())

    async def close(self) -> None:
        """Disconnect the children and wait for them. Raises the first exception from a callback."""
        for supervisor in self._supervisors.values():
            supervisor.cancel()
        results = await asyncio.gather(*self._supervisors.values(), return_exceptions=True)
        await asyncio.gather(*(child.close() for child in self._supervisors))
        for result in results:
            if isinstance(result, Exception):
                raise result

    async def _supervise_child(self, child: ChildProcess) -> None:
        try:
            await child.receive_messages(lambda message: self._on_message(child, message))
        except Exception:
            await self._on_exit(child, await child.close())  # so that its work is reassigned
            raise
        await self._on_exit(child, await child.close())


class ParentConnection:
    """A child's end of the connection."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._connection: Connection[Any, Any] = Connection(descriptor)

    def send_message(self, message: object) -> None:
        with suppress(OSError):  # the receiver thread handles a disconnect
            self._connection.send(message)

    def start_receiver(self, on_disconnect: Callable[[], object] = lambda: None) -> asyncio.Queue[Any]:
        """Return a queue of the parent's messages. None follows the last one.

        `on_disconnect` runs on the receiver thread, so it works even if the event loop is blocked.
        """
        loop, messages = asyncio.get_running_loop(), asyncio.Queue[Any]()

        def put_message(message: object) -> None:
            with suppress(RuntimeError):  # the event loop has closed
                loop.call_soon_threadsafe(messages.put_nowait, message)

        def receive_messages() -> None:
            with suppress(EOFError, OSError):
                while True:
                    put_message(self._connection.recv())
            on_disconnect()
            put_message(None)

        Thread(target=receive_messages, daemon=True).start()
        return messages


def connect_to_parent() -> ParentConnection:
    """Call once at the start of a child's `__main__` block."""
    # A service manager may signal every process, but only the parent's StopRequest counts.
    # Unlike SIG_IGN, a handler is not inherited by Chromium.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: None)
    return ParentConnection(int(sys.argv[1]))

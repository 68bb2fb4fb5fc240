"""Graceful shutdown on SIGINT, SIGTERM and SIGHUP."""

import asyncio
import signal

from browsercrawl.cli.progress import ProgressReporter
from browsercrawl.crawl.shutdown import GRACE_SECONDS, Shutdown

_TERM_GRACE_SECONDS = 4  # `docker stop` sends SIGKILL after 10 s; the rest is for closing the archive


def stop_on_signals(shutdown: Shutdown, progress: ProgressReporter) -> None:
    """Install the signal handlers on the running event loop."""
    loop = asyncio.get_running_loop()

    def on_signal(received_signal: signal.Signals) -> None:
        grace_seconds = _TERM_GRACE_SECONDS if received_signal is signal.SIGTERM else GRACE_SECONDS
        if not shutdown.requested.is_set():
            progress.print_message(
                f"Finishing the pages in progress, for up to {grace_seconds} s. Ctrl-C again stops now."
            )
            loop.call_later(grace_seconds, shutdown.immediate.set)
        shutdown.request(f"received {received_signal.name}")

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if (
            signal_number is not signal.SIGHUP or signal.getsignal(signal_number) is not signal.SIG_IGN
        ):  # nohup ignores SIGHUP
            loop.add_signal_handler(signal_number, on_signal, signal_number)

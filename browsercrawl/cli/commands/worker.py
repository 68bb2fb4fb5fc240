"""`browsercrawl worker`: join a distributed crawl."""

import os
from typing import Any

import click

from browsercrawl.cli.job_options import get_flag_values, set_option, setting_options


@click.command()
@setting_options(
    "--out", "--database", "--workers", "--processes", "--browser", "--log-level", "--log-format"
)
@set_option
def command(assignments: tuple[str, ...], **flags: Any) -> None:
    """Join a crawl that was started with --database, and exit when it has no more pages.

    --out must be the crawl's output: its S3 location, or a directory that all machines share. The job is
    read from there. A worker that starts before the crawl waits for it.
    """
    import asyncio
    from functools import partial

    from browsercrawl.cli.progress import open_progress
    from browsercrawl.cli.signals import stop_on_signals
    from browsercrawl.crawl.cluster.remote_worker import RemoteWorker
    from browsercrawl.errors import StorageError
    from browsercrawl.settings.loading import load_settings

    load_worker_settings = partial(
        load_settings,
        environ=os.environ,
        assignments=assignments,
        values=get_flag_values(flags),
        from_flags=True,
    )
    settings = load_worker_settings()

    async def run_worker() -> bool:
        stop_on_signals(worker.shutdown, progress)
        return await worker.run(lambda reason: progress.print_message(reason, "info"))

    with open_progress(settings) as progress:
        worker = RemoteWorker(settings, lambda job: load_worker_settings(job=job), progress)
        if asyncio.run(run_worker()):
            progress.print_message("The crawl has no more pages.")
        else:
            progress.print_message(f"Left the crawl early: {worker.shutdown.reason}.")
            raise SystemExit(StorageError.exit_code)

"""Polls free disk space, job.yaml and the control command during a crawl, and reports progress."""

import asyncio
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from browsercrawl.crawl.config import LiveConfig, get_job_version
from browsercrawl.crawl.control import (
    COMMAND_KEY,
    STATE_KEY,
    ControlCommand,
    CrawlState,
    apply_live_settings,
)
from browsercrawl.crawl.events import EventLog
from browsercrawl.crawl.scheduler import Scheduler
from browsercrawl.crawl.shutdown import Shutdown
from browsercrawl.errors import UsageError
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.policy.scope import Scope
from browsercrawl.proxy.server import RecordingProxy
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.storage.directory import CrawlDirectory

_POLL_INTERVAL = 0.5


@dataclass(frozen=True, kw_only=True)
class ControlPoller:
    directory: CrawlDirectory
    output_path: Path  # where this worker writes
    live_config: LiveConfig
    frontier: AsyncFrontier
    proxy: RecordingProxy
    scheduler: Scheduler
    shutdown: Shutdown
    events: EventLog

    async def run(self) -> NoReturn:
        while True:
            self._check_disk_space()
            await self._reload_job()
            await self._apply_command()
            self.events.observer.on_progress(await self.frontier.get_counts())
            await asyncio.sleep(_POLL_INTERVAL)

    def _check_disk_space(self) -> None:
        free_bytes = shutil.disk_usage(self.output_path).free
        min_free_bytes = self.live_config.settings.limits.min_free_bytes
        if free_bytes < min_free_bytes:
            self.shutdown.request(
                f"the disk has {free_bytes / 1e6:,.0f} MB free, less than limits.min_free_bytes "
                f"({min_free_bytes / 1e6:,.0f} MB). Free some space first",
                immediate=True,
            )

    async def _reload_job(self) -> None:
        config = self.live_config
        if (version := get_job_version(self.directory)) == config.job_version:
            return
        try:
            stored = await asyncio.to_thread(load_stored_settings, self.directory.job_file)
        except UsageError as error:
            config.job_version = version
            self.events.warning(f"job.yaml was changed, but cannot be read: {error}")
            return
        seed_urls = {seed.url for seed in config.settings.seeds}
        new_seeds = [seed for seed in stored.seeds if seed.url not in seed_urls]
        config.settings = apply_live_settings(config.settings, stored)
        config.scope, config.job_version = Scope(config.settings), version
        await self.proxy.allow_seed_addresses([seed.url for seed in new_seeds])
        dropped_count = await self.frontier.update_settings(config.settings)
        await self.frontier.add_seeds(new_seeds)
        self.events.info(
            f"the job was changed: {len(new_seeds):,} seeds added, {dropped_count:,} queued URLs dropped"
        )

    async def _apply_command(self) -> None:
        command = await self.frontier.get_value(COMMAND_KEY)
        if command == ControlCommand.STOP and not self.shutdown.requested.is_set():
            self.shutdown.request("`browsercrawl control` requested it")
        elif (is_paused := command == ControlCommand.PAUSE) != self.scheduler.is_paused:
            self.scheduler.is_paused = is_paused
            state = CrawlState.PAUSED if is_paused else CrawlState.RUNNING
            await self.frontier.set_value(STATE_KEY, state)
            self.events.info(f"the crawl is {state}")

"""A worker process's configuration, and the number of processes that a job gets."""

import re
import socket
from dataclasses import dataclass, field
from math import ceil
from secrets import token_hex

from browsercrawl.policy.scope import Scope
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.util.system_resources import get_max_process_count

_CORES_PER_PROCESS = 4  # one for the proxy, the others for the tabs
_PAGES_PER_PROCESS = 16


@dataclass(frozen=True)
class WorkerConfig:
    """What a worker process starts with. It is pickled for child processes."""

    settings: Settings
    job_version: int  # of the job.yaml that `settings` match
    directory: CrawlDirectory
    frontier_url: str = field(repr=False)
    pool_id: str  # shared by the processes of one command
    max_processes: int = 1
    process_index: int = 0
    workers_override: int | None = None  # replaces `settings.workers`

    @property
    def worker_id(self) -> str:
        return f"{self.pool_id}.{self.process_index:04}"

    @property
    def is_sole_writer(self) -> bool:
        """Whether no other process can write to the crawl directory."""
        return self.max_processes == 1 and self.frontier_url.startswith("sqlite") and not self.settings.bucket


@dataclass
class LiveConfig:
    """What `browsercrawl control` can change during a crawl. Only `ControlPoller` writes to it."""

    settings: Settings
    scope: Scope
    job_version: int


def make_pool_id(role: str) -> str:
    return f"{role}-{re.sub(r'[^A-Za-z0-9.-]', '_', socket.gethostname())[:64]}-{token_hex(4)}"


def get_job_version(directory: CrawlDirectory) -> int:
    return directory.job_file.stat().st_mtime_ns


def get_max_processes(settings: Settings) -> int:
    if settings.processes:
        return min(settings.processes, settings.workers or settings.processes)
    if settings.logged_in:  # each process would log in, and a site may allow only one session
        return 1
    if settings.processors:  # a post-processor may need to see every page
        return 1
    cores = get_max_process_count()
    # Without a browser each process uses one core, and one is left for compression and disk I/O.
    cpu_limit = max(cores // _CORES_PER_PROCESS if needs_browser(settings) else cores - 1, 1)
    return min(cpu_limit, ceil(settings.workers / _PAGES_PER_PROCESS)) if settings.workers else cpu_limit


def needs_browser(settings: Settings) -> bool:
    return settings.render == "always" or any(
        "render" in override.model_fields_set and override.render == "always"
        for override in settings.overrides.values()
    )

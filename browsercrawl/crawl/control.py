"""Controls a crawl from another process. Commands go through the frontier, and settings through job.yaml."""

from collections.abc import Hashable
from enum import StrEnum

from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.location import get_frontier_url
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.settings.model import Settings
from browsercrawl.settings.overrides import apply_override
from browsercrawl.storage.directory import CrawlDirectory, is_in_postgresql, is_locked
from browsercrawl.storage.job_file import write_job_file

STATE_KEY, COMMAND_KEY = "state", "wish"  # stored in the frontier
_APPENDED_SETTINGS = ("seeds", "skipped_seeds", "exclude", "accept_prefixes", "reject_prefixes")
LIVE_SETTINGS = (*_APPENDED_SETTINGS, "delay", "per_host", "workers", "max_pages", "pace", "limits")


class CrawlState(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    STOPPED = "stopped"
    FINISHED = "finished"


class ControlCommand(StrEnum):
    CONTINUE = "continue"
    PAUSE = "pause"
    STOP = "stop"


def read_crawl_state(directory: CrawlDirectory) -> CrawlState:
    """Returns the last stored state, which is out of date if the crawl was killed."""
    if not directory.state_file.exists():
        return CrawlState.STOPPED
    with FrontierReader(make_sqlite_url(directory.state_file)) as frontier:
        return CrawlState(frontier.get_value(STATE_KEY) or CrawlState.STOPPED)


def is_running(directory: CrawlDirectory, settings: Settings | None = None) -> bool:
    if is_locked(directory) or not is_in_postgresql(directory):
        return is_locked(directory)
    with FrontierReader(get_frontier_url(directory, settings)) as frontier:
        return bool(frontier.list_workers())


def send_command(
    directory: CrawlDirectory, command: ControlCommand, settings: Settings | None = None
) -> None:
    if not is_running(directory, settings):
        raise BrowsercrawlError(f"{directory.path} is not running. `browsercrawl resume` continues a crawl.")
    with FrontierReader(get_frontier_url(directory, settings), writable=True) as frontier:
        frontier.set_value(COMMAND_KEY, command)


def change_job(directory: CrawlDirectory, change: Settings) -> None:
    """Write the settings of `change` to job.yaml, which a running or resumed crawl reads."""
    stored, defaults = load_stored_settings(directory.job_file), Settings()
    changed = apply_override(stored, change)
    requested_names = [
        name
        for name, value in change
        if value != getattr(defaults, name) or getattr(changed, name) != getattr(stored, name)
    ]
    if immutable_names := [name for name in requested_names if name not in LIVE_SETTINGS]:
        raise UsageError(
            f"{', '.join(immutable_names)} cannot change while a crawl runs; {', '.join(LIVE_SETTINGS)} can. "
            "Stop the crawl, and pass the setting to `browsercrawl resume`."
        )
    added = {
        name: _concat_unique(getattr(stored, name), getattr(change, name)) for name in _APPENDED_SETTINGS
    }
    write_job_file(directory, changed.model_copy(update=added))


def _concat_unique(old: list[Hashable], new: list[Hashable]) -> list[Hashable]:
    return list(dict.fromkeys([*old, *new]))


def apply_live_settings(running: Settings, stored: Settings) -> Settings:
    return running.model_copy(update={name: getattr(stored, name) for name in LIVE_SETTINGS})

"""Loads the settings for replaying or patching an archive."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from browsercrawl.browser.pool import StorageState
from browsercrawl.errors import UsageError
from browsercrawl.settings.loading import load_settings, load_stored_settings
from browsercrawl.settings.login_state import read_login_state
from browsercrawl.settings.model import Settings
from browsercrawl.settings.page import EMULATION_SETTINGS, PageSettings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.verify.replay_index import ReplayIndex
from browsercrawl.warc.headers import HeaderBlock
from browsercrawl.warc.records import DamagedArchiveError


def _load_local_settings(browser: Path | None, assignments: Sequence[str]) -> Settings:
    """The only source of `browser` and `page.sandbox`, because a crawl directory may be untrusted."""
    values = {"browser": browser} if browser else {}
    return load_settings(environ=os.environ, assignments=assignments, values=values)


def load_replay_settings(
    replay_index: ReplayIndex, browser: Path | None, assignments: Sequence[str]
) -> Settings:
    """The crawl's stored settings, with local overrides. Does not resolve the job's secrets."""
    local_settings = _load_local_settings(browser, assignments)
    stored = (
        load_stored_settings(replay_index.directory.job_file, validate_scripts=True)
        if replay_index.directory
        else Settings(page=_read_emulation_settings(replay_index))
    )
    page = {
        name: getattr(local_settings.page, name)
        for name in {"sandbox", *local_settings.page.model_fields_set}
    }
    changes = {"browser": local_settings.browser, "workers": local_settings.workers or stored.workers}
    return stored.model_copy(update=changes | {"page": stored.page.model_copy(update=page)})


def _read_emulation_settings(replay_index: ReplayIndex) -> PageSettings:
    """A WACZ has no job file, but this crawler's warcinfo records contain the emulation settings."""
    with suppress(DamagedArchiveError, ValueError, AttributeError):
        for source in replay_index.original_store.sources.values():
            warcinfo = HeaderBlock(b"\n" + next(source.read_record(0).iter_block()))
            if emulation_json := warcinfo.get("page-emulation"):
                items = json.loads(emulation_json).items()
                return PageSettings(**{name: value for name, value in items if name in EMULATION_SETTINGS})
    return PageSettings()


def load_saved_login(settings: Settings) -> StorageState | None:
    """Many applications render nothing without a login token, which is never archived."""
    with suppress(UsageError):
        if settings.cookies or settings.storage_state:
            return cast(StorageState, read_login_state(settings))
    return None


def load_patch_settings(
    directory: CrawlDirectory, browser: Path | None, assignments: Sequence[str], flags: Mapping[str, object]
) -> Settings:
    """The job as `resume` would load it, but without deduplication, since originals may be missing."""
    local_settings = _load_local_settings(browser, assignments)
    values = {"out": directory.path, "dedup": False, "since": None, "wacz": False, "processors": []}
    values |= {"browser": local_settings.browser, "page": {"sandbox": local_settings.page.sandbox}, **flags}
    return load_settings(
        job=directory.job_file, environ=os.environ, assignments=assignments, values=values, from_flags=True
    )

"""Hands out tabs, and restarts the Chromium behind them when it dies or has loaded too many pages."""

import asyncio
import re
from collections.abc import Callable
from typing import Self

from playwright.async_api import StorageState

from browsercrawl.browser.launch import find_chromium
from browsercrawl.browser.process import BrowserProcess
from browsercrawl.browser.site_cache import SiteCache
from browsercrawl.browser.tab import SharedLogin, Tab
from browsercrawl.settings.model import Settings

__all__ = ["BrowserPool", "NewBrowser", "SharedBrowserPools", "StorageState", "Tab", "find_chromium"]

MAX_PAGES_PER_PROCESS = 1000  # the memory use of Chromium and the driver grows with each page


class BrowserPool:
    """Entering it launches Chromium. `spki` is the hash of the proxy's key; `product` ends the user agent."""

    version: str

    def __init__(self, settings: Settings, spki: str, product: str) -> None:
        self.settings = settings
        self._storage_state: StorageState | None = None
        self._site_cache = SiteCache()
        self.templates = self._site_cache.templates
        self._spki = spki
        self._product = product
        self._processes: list[BrowserProcess] = []
        self._launch_lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        process = await self.get_process()
        self.version, self._default_user_agent = process.version, process.user_agent
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(process.close() for process in self._processes))

    @property
    def storage_state(self) -> StorageState | None:
        return self._storage_state

    def set_storage_state(self, storage_state: StorageState | None) -> None:
        """Set the cookies and storage that pages start with. Each tab then gets a new context."""
        self._storage_state = storage_state

    def create_tab(
        self, proxy_url: str, login: SharedLogin | None = None, *, site_cache: SiteCache | None = None
    ) -> Tab:
        """Without `login`, pages start with the cookies of `storage_state`."""
        return Tab(self, proxy_url, site_cache or self._site_cache, login)

    def get_user_agent(self, settings: Settings) -> str:
        user_agent = self._default_user_agent
        if settings.page.mobile:
            user_agent = re.sub(r"\(.*?\)", "(Linux; Android 10; K)", user_agent, count=1)
            user_agent = user_agent.replace(" Safari/", " Mobile Safari/")
        return settings.user_agent or f"{user_agent} {self._product}"

    @property
    def needs_site_isolation(self) -> bool:
        """Whether a login is in use. Without one, the extra renderers would only cost CPU and memory."""
        return self.settings.logged_in or self.storage_state is not None

    async def get_process(self) -> BrowserProcess:
        """The Chromium for the next page."""
        return await self.ensure_process(site_isolation=self.needs_site_isolation)

    async def ensure_process(self, *, site_isolation: bool) -> BrowserProcess:
        """Launch a Chromium unless the newest is reusable, and close older ones that have no context left."""
        async with self._launch_lock:
            if not (self._processes and _is_reusable(self._processes[-1], site_isolation)):
                process = BrowserProcess(self.settings.page, site_isolation=site_isolation)
                await process.launch(find_chromium(self.settings.browser), self._spki)
                self._processes.append(process)
            for old_process in self._processes[:-1]:
                if not (old_process.is_alive and old_process.context_count):
                    await old_process.close()
                    self._processes.remove(old_process)
            return self._processes[-1]


NewBrowser = Callable[[Settings, str, str], BrowserPool]
"""`BrowserPool` itself, or `SharedBrowserPools.create_pool`."""


def _is_reusable(process: BrowserProcess, site_isolation: bool) -> bool:
    has_required_isolation = process.site_isolation or not site_isolation
    return has_required_isolation and process.is_alive and process.visit_count < MAX_PAGES_PER_PROCESS


class SharedBrowserPools:
    """One Chromium for all jobs with the same launch options. Tabs share no cookies, storage or cache."""

    def __init__(self) -> None:
        self._pools: dict[tuple[object, ...], BrowserPool] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(shared_pool.__aexit__() for shared_pool in self._pools.values()))

    def create_pool(self, settings: Settings, spki: str, product: str) -> BrowserPool:
        page = settings.page
        launch_key = (
            spki,
            settings.browser,
            page.sandbox,
            page.max_memory,
            page.frozen_timeout,
            settings.logged_in,
        )
        if launch_key not in self._pools:
            self._pools[launch_key] = BrowserPool(settings, spki, product)
        return _SharedPoolClient(self._pools[launch_key], settings, spki, product)


class _SharedPoolClient(BrowserPool):
    """A job's own tabs, login state and site cache, in the Chromium of `shared_pool`."""

    def __init__(self, shared_pool: BrowserPool, settings: Settings, spki: str, product: str) -> None:
        super().__init__(settings, spki, product)
        self._shared_pool = shared_pool
        self._tabs: list[Tab] = []

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(tab.close() for tab in self._tabs))

    def create_tab(
        self, proxy_url: str, login: SharedLogin | None = None, *, site_cache: SiteCache | None = None
    ) -> Tab:
        self._tabs.append(super().create_tab(proxy_url, login, site_cache=site_cache))
        return self._tabs[-1]

    async def get_process(self) -> BrowserProcess:
        return await self._shared_pool.ensure_process(site_isolation=self.needs_site_isolation)

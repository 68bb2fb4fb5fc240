"""Logs in, shares the login state with every tab and the proxy, and renews it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from copy import deepcopy
from functools import partial
from time import monotonic
from typing import cast

from browsercrawl.browser.login import LoginError, LoginResult, log_in_with_form
from browsercrawl.browser.pool import BrowserPool, StorageState
from browsercrawl.crawl.auth.logout_detection import LogoutDetector
from browsercrawl.crawl.auth.secrets import SecretLinks, find_storage_tokens
from browsercrawl.crawl.events import EventLog
from browsercrawl.extract.login_indicators import read_login_indicators
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.model import Cookie
from browsercrawl.proxy.listener import ProxyListener
from browsercrawl.proxy.server import RecordingProxy
from browsercrawl.request_log import RequestLog
from browsercrawl.settings.login_state import LoginState
from browsercrawl.settings.model import Settings
from browsercrawl.settings.sections import FormLogin
from browsercrawl.util import urls
from browsercrawl.util.redaction import Secrets

_SECRET_LOCATIONS_KEY = "places of secrets"
_LOGIN_BACKOFF_SECONDS = 600  # after a failed login; sites lock an account after repeated failures
_MAX_MESSAGE_LENGTH = 1000


class LoginSession:
    def __init__(
        self,
        settings: Settings,
        saved_state: LoginState,
        secrets: Secrets,
        proxy: RecordingProxy,
        browser: BrowserPool | None,
        frontier: AsyncFrontier,
        events: EventLog,
    ) -> None:
        self._settings, self._saved_state, self._secrets = settings, saved_state, secrets
        self._proxy, self._browser, self._frontier, self._events = proxy, browser, frontier, events
        self.logout_detector = LogoutDetector()
        self.links = SecretLinks(
            secrets,
            (seed.url for seed in settings.seeds),
            proxy.get_login_cookie_values,
            partial(frontier.set_value, _SECRET_LOCATIONS_KEY),
        )
        self._generation = 0
        self._active_page_count = 0
        self._idle = asyncio.Event()
        self._renewal_lock = asyncio.Lock()
        self._backoff_until = 0.0
        self._listener: ProxyListener | None = None

    async def start(self) -> None:
        """Raises LoginError if a login fails."""
        await self._load_secret_locations()
        for credential in self._settings.credentials:
            self.logout_detector.add_site(
                urls.split_url(urls.normalize_url(f"http://{credential.host}/") or "").host
            )
        if self._saved_state["cookies"] or self._saved_state["origins"]:
            self._distribute_state(self._saved_state)
        if self._settings.logins:
            await self._log_in()

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[int]:
        """Delays renewals while a page loads. Yields the login's generation, to pass to `renew`."""
        if self._settings.logged_in:
            await self._load_secret_locations()  # another process may have queued the page
        async with self._renewal_lock:
            self._active_page_count += 1
        try:
            yield self._generation
        finally:
            self._active_page_count -= 1
            if not self._active_page_count:
                self._idle.set()

    @property
    def is_active(self) -> bool:
        return self._settings.logged_in

    def get_cookies(self) -> list[Cookie]:
        return self._proxy.cookies.get_login_cookies()

    def update(self, cookies: list[Cookie], changed_entries: dict[str, dict[str, str]]) -> None:
        """Share the credentials that a page's scripts have rotated, in cookies and in localStorage."""
        self._proxy.cookies.update_login(cookies)
        if not (changed_entries and self._browser and self._browser.storage_state):
            return
        state = cast(LoginState, deepcopy(self._browser.storage_state))
        has_new_tokens = False
        for origin in state["origins"]:
            for entry in origin.get("localStorage", []):
                value = changed_entries.get(origin["origin"], {}).get(entry["name"], entry["value"])
                old_tokens, new_tokens = (
                    _find_entry_tokens(entry["name"], text) for text in (entry["value"], value)
                )
                if old_tokens and new_tokens - old_tokens:
                    entry["value"], has_new_tokens = value, True
                    for token in new_tokens:
                        self._secrets.add(token)
        if has_new_tokens:
            self._browser.set_storage_state(cast(StorageState, state))

    def is_newer_than(self, generation: int) -> bool:
        return self._generation > generation

    async def renew(self, generation: int) -> bool:
        """Log in again if the login is still `generation`. Returns whether a newer login exists."""
        async with self._renewal_lock:
            if (
                self._settings.logins
                and not self.is_newer_than(generation)
                and monotonic() >= self._backoff_until
            ):
                # A response to a request with the old cookies could overwrite the new ones.
                if self._active_page_count:
                    self._idle.clear()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._idle.wait(), self._settings.page.timeout)
                try:
                    await self._log_in()
                    self._generation += 1
                except LoginError as error:
                    self._events.error(str(error))
                    self._backoff_until = monotonic() + _LOGIN_BACKOFF_SECONDS
            return self.is_newer_than(generation)

    async def _load_secret_locations(self) -> None:
        self.links.load_cookie_names(await self._frontier.get_value(_SECRET_LOCATIONS_KEY))

    async def _log_in(self) -> None:
        state = self._saved_state
        async with self._open_browser() as browser:
            for login in self._settings.logins:
                state = (await self._submit_login_form(browser, login, state)).state
        self._distribute_state(state)

    def _open_browser(self) -> AbstractAsyncContextManager[BrowserPool]:
        if self._browser:
            return nullcontext(self._browser)
        # A site may bind its session to the user agent that logged in.
        settings = self._settings.model_copy(
            update={"user_agent": self._proxy.get_user_agent(self._settings)}
        )
        return BrowserPool(settings, self._proxy.spki, "")

    async def _submit_login_form(
        self, browser: BrowserPool, login: FormLogin, state: LoginState
    ) -> LoginResult:
        request_log = RequestLog(urls.normalize_url(login.url) or login.url, should_record=False)
        self._listener = listener = self._listener or await self._proxy.open_listener()
        try:
            async with listener.capture_page(request_log):
                result = await log_in_with_form(browser, listener.url, request_log, login, state)
        except LoginError as error:
            cause = self._secrets.redact(str(error))[:_MAX_MESSAGE_LENGTH]
            raise LoginError(f"The login at {request_log.url} failed: {cause}. Check `logins`.") from None
        self.logout_detector.add_site(urls.split_url(request_log.url).host)
        for url in filter(None, map(urls.normalize_url, result.form_urls)):
            if url != urls.normalize_url(result.url):  # some sites show the form on the page that it guards
                self.logout_detector.add_login_page(url)
        if landing_url := urls.normalize_url(result.url):
            indicators = await asyncio.to_thread(read_login_indicators, result.markup)
            self.logout_detector.add_logged_in_page(landing_url, indicators)
        self._events.info("signed in", request_log.url)
        return result

    def _distribute_state(self, state: LoginState) -> None:
        self._proxy.add_login_cookies(state["cookies"])
        for token in find_storage_tokens(state):
            self._secrets.add_token(token)
        origin_urls = filter(None, (urls.normalize_url(origin["origin"]) for origin in state["origins"]))
        cookie_domains = {cookie["domain"] for cookie in state["cookies"]}
        for host in cookie_domains | {urls.split_url(url).host for url in origin_urls}:
            self.logout_detector.add_site(host)
        if self._browser:
            self._browser.set_storage_state(cast(StorageState, state))


def _find_entry_tokens(name: str, value: str) -> set[str]:
    return find_storage_tokens(
        {"cookies": [], "origins": [{"localStorage": [{"name": name, "value": value}]}]}
    )

"""Manages the login's cookies, which all pages share, and the cookies that each page inherits."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from time import time
from typing import Any
from weakref import WeakKeyDictionary

from cachetools import FIFOCache

from browsercrawl.model import Cookie
from browsercrawl.proxy.cookie_jar import PUBLIC_VALUE, CookieJar, CookieStateCodec, parse_set_cookie
from browsercrawl.proxy.flow import Flow, parse_request_cookies
from browsercrawl.request_log import RequestLog
from browsercrawl.util import urls
from browsercrawl.util.redaction import Secrets
from browsercrawl.util.redaction.classification import is_probable_session_cookie

# A page copies these cookies into its requests, and both values must match.
_CSRF_COOKIE_NAME = re.compile("[cx]srf|antiforgery|verification", re.IGNORECASE)
_MAX_ISSUED = 50_000


@dataclass
class _PageJar:
    source: Sequence[Cookie]
    """The cookies that the jar was created with. Response headers have updated it since."""
    jar: CookieJar


class CookieManager:
    def __init__(self, secrets: Secrets, *, is_logged_in: bool) -> None:
        self._codec = CookieStateCodec(secrets, is_logged_in=is_logged_in)
        self._page_jars: WeakKeyDictionary[RequestLog, _PageJar] = WeakKeyDictionary()
        self._login = CookieJar()
        self._initial_cookies: dict[tuple[str, ...], Cookie] = {}
        self._credential_keys: set[tuple[str, ...]] = set()  # of the cookies whose changes all pages share
        # By the hash of each name and value that was seen for them: whether it became part of the login.
        self._issued: FIFOCache[int, bool] = FIFOCache(_MAX_ISSUED)

    def add_login(self, cookies: Sequence[Mapping[str, Any]]) -> None:
        """Replace the login with these cookies, in Playwright's format."""
        self._login = CookieJar()
        self._initial_cookies = {cookie.key: cookie for cookie in map(Cookie.from_browser, cookies)}
        self._credential_keys = set()
        for cookie in self._initial_cookies.values():
            self._login.store_cookie(cookie)
            if self._is_credential(cookie):
                self._store_credential(cookie)

    def get_login_cookies(self) -> list[Cookie]:
        return self._login.get_unexpired_cookies(time())

    def get_login_values(self, url: str) -> dict[str, str]:
        """The login's cookies for `url`."""
        return {cookie.name: cookie.value for cookie in reversed(self._login.get_cookies(url, time()))}

    def update_login(self, cookies: Iterable[Cookie]) -> None:
        """Update the login with the credentials in a tab's `cookies` that scripts have rotated."""
        for cookie in cookies:
            is_new = hash((cookie.name, cookie.value)) not in self._issued
            if cookie.key in self._credential_keys and cookie.value and is_new and not cookie.http_only:
                self._store_credential(cookie)

    def decode_state(self, cookie_state: str) -> list[Cookie]:
        return list(filter(self._is_inheritable, self._codec.decode(cookie_state)))

    def encode_state(self, request_log: RequestLog) -> str:
        """The state that the links of the page inherit: its cookies once it had loaded, less the login's."""
        cookies = request_log.tab_state.loaded_cookies
        if cookies is None:
            cookies = self._get_page_jar(request_log).get_unexpired_cookies(time())
        if not cookies:
            return ""
        site = urls.get_registered_domain(urls.split_url((request_log.document or request_log).url).host)
        inherited = {cookie.key for cookie in request_log.inherited_cookies}

        def get_rank(cookie: Cookie) -> tuple[object, ...]:
            return not f".{cookie.domain}".endswith(f".{site}"), len(cookie.value), cookie.key in inherited

        return self._codec.encode(sorted(filter(self._is_inheritable, cookies), key=get_rank))

    def request(self, flow: Flow) -> None:
        if flow.is_crawler_request:
            self._set_cookie_header(flow)
        elif self._credential_keys:
            self._replace_stale_values(flow)

    def responseheaders(self, flow: Flow) -> None:
        for line in flow.received_response.headers.get_all("set-cookie"):
            cookie = parse_set_cookie(line, flow.exchange.url, time())
            if cookie is None:
                continue
            if cookie.key in self._credential_keys or (flow.uses_login and self._is_credential(cookie)):
                self._rotate_credential(cookie, flow)
            else:
                self._get_page_jar(flow.session.request_log).store_cookie(cookie)

    def _is_credential(self, cookie: Cookie) -> bool:
        """One of the login's own cookies is a credential unless it looks like a preference."""
        if is_probable_session_cookie(cookie.name, cookie.value):
            return True
        return cookie.key in self._initial_cookies and not PUBLIC_VALUE.fullmatch(cookie.value)

    def _is_inheritable(self, cookie: Cookie) -> bool:
        initial_cookie = self._initial_cookies.get(cookie.key)
        return cookie.key not in self._credential_keys and not (
            initial_cookie and initial_cookie.value == cookie.value
        )

    def _get_page_jar(self, request_log: RequestLog) -> CookieJar:
        loaded_cookies = request_log.tab_state.loaded_cookies
        source = request_log.inherited_cookies if loaded_cookies is None else loaded_cookies
        page_jar = self._page_jars.get(request_log)
        if page_jar is None or page_jar.source is not source:
            page_jar = self._page_jars[request_log] = _PageJar(source, CookieJar(source))
        return page_jar.jar

    def _set_cookie_header(self, flow: Flow) -> None:
        url, now = flow.exchange.url, time()
        page_cookies = filter(
            self._is_inheritable, self._get_page_jar(flow.session.request_log).get_cookies(url, now)
        )
        if header := CookieJar([*self._login.get_cookies(url, now), *page_cookies]).format_header(url, now):
            flow.request.headers["Cookie"] = header

    def _store_credential(self, cookie: Cookie) -> None:
        self._login.store_cookie(cookie)
        self._credential_keys.add(cookie.key)
        self._issued[hash((cookie.name, cookie.value))] = True

    def _rotate_credential(self, cookie: Cookie, flow: Flow) -> None:
        # A tab requests fonts and manifests without cookies, which may start an anonymous session.
        was_sent = cookie.name in dict(parse_request_cookies(flow.request))
        is_anonymous = not was_sent and cookie.name in self.get_login_values(flow.exchange.url)
        ends_login = cookie.key in self._initial_cookies and cookie.is_expired(time())
        if is_anonymous or ends_login:
            self._issued[hash((cookie.name, cookie.value))] = False
        else:
            self._store_credential(cookie)

    def _replace_stale_values(self, flow: Flow) -> None:
        """Tabs share no cookies, so one may still hold a value that the site has replaced in another."""
        cookies = self._login.get_cookies(flow.exchange.url, time())
        valid = {(cookie.name, cookie.value) for cookie in cookies}
        latest = self.get_login_values(flow.exchange.url)
        sent = parse_request_cookies(flow.request)
        stale = {
            pair for pair in sent if pair not in valid and pair[0] in latest and self._is_from_site(pair)
        }
        if stale:
            pairs = ((name, latest[name] if (name, value) in stale else value) for name, value in sent)
            flow.request.headers["cookie"] = "; ".join(map("=".join, pairs))

    def _is_from_site(self, pair: tuple[str, str]) -> bool:
        """False for a value that a script has set, which is newer than any from a response header."""
        return self._issued.get(hash(pair), False) and not _CSRF_COOKIE_NAME.search(pair[0])

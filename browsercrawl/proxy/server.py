"""The recording proxy, which carries every request of a crawl, and the replay proxy."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.errors import StorageError
from browsercrawl.proxy.addons.authentication import HttpAuthentication
from browsercrawl.proxy.addons.cache import HttpCache, Revalidation
from browsercrawl.proxy.addons.cookies import CookieManager
from browsercrawl.proxy.addons.filters import (
    BlockList,
    RequestFilter,
    SpeculativeRequestFilter,
    UnsafeRequestFilter,
)
from browsercrawl.proxy.addons.headers import RequestHeaderRewriter, ResponseHeaderRewriter
from browsercrawl.proxy.addons.limits import BodyLimits, Timeouts
from browsercrawl.proxy.addons.record import HTTP_NORMALIZATION, HttpRecorder, WebSocketRecorder
from browsercrawl.proxy.addons.replay import ArchiveReplay, ResponseResolver, WebSocketReplayer
from browsercrawl.proxy.addons.secret_detection import SecretDetection
from browsercrawl.proxy.addons.tls import (
    BrowserTls,
    OriginTls,
    create_client_context,
    get_spki_hash,
    validate_ca_file,
)
from browsercrawl.proxy.addons.tracking import DocumentDetector, DocumentRedirects, ExchangeTracker
from browsercrawl.proxy.certificates import IssuerFetcher
from browsercrawl.proxy.client import HttpClient
from browsercrawl.proxy.dialer import Dialer
from browsercrawl.proxy.listener import ProxyListener
from browsercrawl.proxy.mitm.connection import AddonManager, DialFunction
from browsercrawl.proxy.upstream import UpstreamProxyAdapter
from browsercrawl.request_log import RequestLog
from browsercrawl.settings.model import Settings
from browsercrawl.util.redaction import Secrets

__all__ = ["ProxyServer", "RecordingProxy", "get_spki_hash", "open_replay_proxy", "validate_proxy_files"]

_MAX_ISSUER_BYTES = 1 << 16
_ISSUER_TIMEOUT = 10


class ProxyServer:
    """The listeners that share one list of addons."""

    def __init__(self, settings: Settings, addons: Sequence[object], dial: DialFunction) -> None:
        self.spki = get_spki_hash()
        self.manager = AddonManager(settings, [BrowserTls(), *addons], dial)
        self._listeners: list[ProxyListener] = []

    async def open_listener(self) -> ProxyListener:
        listener = await ProxyListener.open(self.manager)
        self._listeners.append(listener)
        return listener

    async def close(self) -> None:
        """Close every listener and session. Raises if a record could not be written."""
        for listener in self._listeners:
            listener.close()
        try:
            await self.manager.sessions.close()
        finally:
            await self.manager.close()


def validate_proxy_files(settings: Settings) -> None:
    """Raise UsageError if `ca_file`, a client certificate or `network.block_list` is invalid."""
    for certificate in settings.client_certificates:
        create_client_context(certificate)
    if settings.ca_file:
        validate_ca_file(settings.ca_file)
    if settings.network.block_list:
        BlockList(settings.network.block_list)


class RecordingProxy:
    def __init__(
        self,
        settings: Settings,
        archive: ArchiveWriter,
        secrets: Secrets,
        get_user_agent: Callable[[Settings], str],
    ) -> None:
        """`get_user_agent` gives the User-Agent for the requests of `client`."""
        validate_proxy_files(settings)
        self.get_user_agent = get_user_agent
        self._seeds = [seed.url for seed in settings.seeds]
        self.cookies = CookieManager(secrets, is_logged_in=settings.logged_in)
        self._secret_detection = SecretDetection(secrets)
        self._cache = HttpCache(archive)
        authentication = HttpAuthentication(settings)
        # Each hook runs through this list in order, until an addon closes the flow or sets `should_resend`.
        addons = [
            # Request headers, authentication and tracking
            DocumentDetector(),
            RequestHeaderRewriter(get_user_agent),
            UpstreamProxyAdapter(),
            authentication,
            Revalidation(),
            self.cookies,
            self._secret_detection,
            ExchangeTracker(),
            # Filters and limits
            RequestFilter(),
            UnsafeRequestFilter(),
            SpeculativeRequestFilter(),
            Timeouts(),
            BodyLimits(),
            # Recording. `on_close` callbacks run in reverse, so the cache sees the recorder's write.
            OriginTls(
                settings, archive, authentication.has_credentials, IssuerFetcher(self._download_issuer)
            ),
            self._cache,
            HttpRecorder(archive, secrets),
            WebSocketRecorder(archive, secrets),
            # The response that the tab receives
            DocumentRedirects(),
            ResponseHeaderRewriter(),
        ]
        self._dialer = Dialer(settings)
        self._server = ProxyServer(settings, addons, self._dialer.dial)
        self.spki = self._server.spki
        self.client = HttpClient(self._server.manager, archive)
        archive.update_warcinfo({"http-normalisation": HTTP_NORMALIZATION})

    async def __aenter__(self) -> Self:
        await self.allow_seed_addresses(self._seeds)
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._dialer.close()
        with suppress(*[StorageError] if error_type else []):  # do not mask the original exception
            await self._server.close()

    async def _download_issuer(self, url: str) -> bytes:
        """Like any request, it is recorded and passes the address guard."""
        async with self.client.open_document(
            RequestLog(url), max_bytes=_MAX_ISSUER_BYTES, timeout=_ISSUER_TIMEOUT
        ) as exchange:
            return self.client.read_body(exchange, _MAX_ISSUER_BYTES) if exchange.status == 200 else b""

    async def allow_seed_addresses(self, urls: list[str]) -> None:
        """Let pages reach the addresses that `urls` first resolve to, even private ones."""
        await self._dialer.allow_seed_addresses(urls)

    async def open_listener(self) -> ProxyListener:
        listener = await self._server.open_listener()
        self._dialer.listener_ports.add(listener.port)
        return listener

    def add_login_cookies(self, cookies: Sequence[Mapping[str, Any]]) -> None:
        """Send `cookies`, in Playwright's format, with the requests of `client`, and redact their values."""
        self.cookies.add_login(cookies)
        self._secret_detection.add_login(cookies)

    def add_manual_login(self, cookies: Sequence[Mapping[str, Any]]) -> None:
        """Detect secrets from now on, because a person is logging in. The site has already set `cookies`."""
        self._secret_detection.add_login(cookies)

    def get_login_cookie_values(self, url: str) -> dict[str, str]:
        """The login's current cookies for this URL."""
        return self.cookies.get_login_values(url)

    def is_archived(self, url: str) -> bool:
        """Whether this run recently recorded a complete response to a GET of `url` that serves any page."""
        return self._cache.is_archived(url)


@asynccontextmanager
async def open_replay_proxy(
    settings: Settings, resolver: ResponseResolver, *, for_visits: bool = True
) -> AsyncIterator[ProxyServer]:
    """A proxy that serves only what `resolver` returns. It has no `Dialer`, so it cannot reach the network.

    `for_visits=False` is for interactive browsing, where the user navigates freely and may download files.
    """
    websockets = WebSocketReplayer()
    addons: list[object] = [ExchangeTracker(), ArchiveReplay(resolver, websockets)]
    if for_visits:
        addons = [DocumentDetector(), *addons, DocumentRedirects()]
    server = ProxyServer(settings, addons, websockets.dial)
    try:
        yield server
    finally:
        await server.close()

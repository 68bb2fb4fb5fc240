"""Upstream HTTP and SOCKS5 proxies. Each domain can have its own."""

import asyncio
import re
from base64 import b64encode
from functools import lru_cache
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from mitmproxy import http
from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio.v2 import Proxy

from browsercrawl.model import FetchError
from browsercrawl.proxy.flow import ErrorMessage, Flow
from browsercrawl.proxy.mitm.connection import Socket
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls

# Headers that identify an error page as a proxy's. Proxy-Status is defined in RFC 9209.
_PROXY_ERROR_HEADERS = {
    "proxy-status": re.compile(r";\s*error="),
    "x-squid-error": re.compile(r"\S"),
    "server": re.compile(r"^(tinyproxy|mitmproxy|privoxy)\b", re.IGNORECASE),
}
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class UpstreamProxy:
    def __init__(self, url: str) -> None:
        self._url = parts = urlsplit(url)
        self._host, self._port = str(parts.hostname), parts.port or _DEFAULT_PORTS[parts.scheme]
        self.is_socks = parts.scheme.startswith("socks")
        userinfo = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        self.authorization = f"Basic {b64encode(userinfo).decode()}" if parts.username else None

    async def dial(self, host: str, port: int, is_tunneled: bool, timeout: float) -> Socket | ErrorMessage:
        try:
            async with asyncio.timeout(timeout):
                if self.is_socks:
                    return await self._connect_with_socks(host.strip("[]"), port, timeout)
                socket = await asyncio.open_connection(
                    self._host, self._port, ssl=self._url.scheme == "https"
                )
                return await self._open_tunnel(socket, f"{host}:{port}") if is_tunneled else socket
        except ProxyError as error:
            cause = str(error)
        except (OSError, EOFError, asyncio.LimitOverrunError) as error:
            cause = getattr(error, "strerror", None) or "no response"
        return ErrorMessage(
            FetchError.CONNECT, f"the proxy at {self._host}:{self._port} failed ({cause}); check --proxy"
        )

    async def _connect_with_socks(self, host: str, port: int, timeout: float) -> Socket:
        """The proxy resolves `host`, so that names which exist only behind it work."""
        username, password = (part and unquote(part) for part in (self._url.username, self._url.password))
        proxy = Proxy(ProxyType.SOCKS5, self._host, self._port, username, password, rdns=True)
        stream = await proxy.connect(host, port, timeout=timeout)
        return stream.reader, stream.writer

    async def _open_tunnel(self, socket: Socket, target: str) -> Socket | ErrorMessage:
        reader, writer = socket
        authorization = f"Proxy-Authorization: {self.authorization}\r\n" if self.authorization else ""
        writer.write(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n".encode())
        status = b""
        try:
            status = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")[2][:3]
        finally:
            if not status.startswith(b"2"):
                writer.close()
        return socket if status.startswith(b"2") else _make_proxy_error(status.decode("ascii", "replace"))


def get_upstream_proxy(settings: Settings) -> UpstreamProxy | None:
    """`settings` are those of the request's domain."""
    return _parse_proxy_url(settings.proxy.get_secret_value()) if settings.proxy else None


_parse_proxy_url = lru_cache(maxsize=256)(UpstreamProxy)


class UpstreamProxyAdapter:
    """An addon that rewrites plain HTTP requests for an upstream proxy, and rejects its error pages."""

    def request(self, flow: Flow) -> None:
        if (proxy := get_upstream_proxy(flow.settings)) and _is_relayed(flow, proxy):
            authority = urls.split_url(flow.exchange.url).authority
            flow.request.authority = authority  # makes the request line absolute
            if proxy.authorization:
                flow.request.headers["Proxy-Authorization"] = proxy.authorization

    def responseheaders(self, flow: Flow) -> None:
        if not (proxy := get_upstream_proxy(flow.settings)):
            return
        flow.server_conn.peername = None  # the proxy's address is not the origin's
        if _is_relayed(flow, proxy) and _is_proxy_error_page(flow.received_response):
            error_message = _make_proxy_error(str(flow.received_response.status_code))
            flow.close(error_message.error, str(error_message))


def _is_relayed(flow: Flow, proxy: UpstreamProxy) -> bool:
    """Whether the proxy reads the request itself, and so may send a response of its own."""
    return flow.request.scheme == "http" and not (flow.is_tunneled or proxy.is_socks)


def _is_proxy_error_page(response: http.Response) -> bool:
    has_error_header = any(
        pattern.search(response.headers.get(name, "")) for name, pattern in _PROXY_ERROR_HEADERS.items()
    )
    return response.status_code == 407 or (response.status_code >= 400 and has_error_header)


def _make_proxy_error(status: str) -> ErrorMessage:
    hint = "; check the user name and password in --proxy" if status in ("401", "407") else ""
    return ErrorMessage(FetchError.CONNECT, f"the upstream proxy returned {status}{hint}")

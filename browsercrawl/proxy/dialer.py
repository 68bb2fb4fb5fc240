"""Opens connections to origins, directly or through an upstream proxy.

A host is resolved once, so the address that is checked is the address that is connected to.
"""

import asyncio
import os
import socket
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from time import monotonic

from browsercrawl.model import FetchError, Verdict
from browsercrawl.policy.addresses import AddressGuard, parse_effective_address
from browsercrawl.proxy.flow import ErrorMessage
from browsercrawl.proxy.mitm.connection import Socket
from browsercrawl.proxy.upstream import get_upstream_proxy
from browsercrawl.request_log import LISTEN_HOST
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls

_MAX_CONCURRENT_LOOKUPS = 16
_DNS_CACHE_TTL = 60  # seconds
_TEMPORARY_ERRORS = (socket.EAI_AGAIN, socket.EAI_FAIL, socket.EAI_MEMORY, socket.EAI_SYSTEM)


class Dialer:
    def __init__(self, settings: Settings) -> None:
        self.listener_ports: set[int] = set()
        self._settings = settings
        self._guard = AddressGuard(settings.allow_private)
        self._unpinned_seeds: defaultdict[str, set[int]] = defaultdict(set)
        self._query_dns = lru_cache(maxsize=4096)(_query_dns)
        # Slow DNS lookups must not occupy the threads that read and write the archive.
        self._resolvers = ThreadPoolExecutor(_MAX_CONCURRENT_LOOKUPS, "resolver")

    async def allow_seed_addresses(self, seeds: Iterable[str]) -> None:
        """Allow the addresses that each seed's host first resolves to. Most are resolved on first use."""
        if not self._settings.private_seeds:
            return
        for seed in map(urls.split_url, seeds):
            self._unpinned_seeds[seed.host].add(seed.port)
        first = list(islice(self._unpinned_seeds, _MAX_CONCURRENT_LOOKUPS))
        await asyncio.gather(*map(self._resolve_host, first))

    def close(self) -> None:
        self._resolvers.shutdown(wait=False, cancel_futures=True)

    async def dial(self, host: str, port: int, is_tunneled: bool) -> Socket | ErrorMessage:
        settings = self._settings.for_url(f"http://{host}:{port}/")
        timeout, upstream = settings.network.connect_timeout, get_upstream_proxy(settings)
        addresses = await self._resolve_host(host)
        verdicts = {address: self._check_address(address, port) for address in addresses or ()}
        allowed = [address for address, verdict in verdicts.items() if verdict.allowed]
        denial_reasons = [verdict.reason for verdict in verdicts.values() if not verdict.allowed]
        # An upstream proxy chooses the address itself, so none of them may be private.
        if denial_reasons and (upstream or not allowed):
            return ErrorMessage(FetchError.PRIVATE_ADDRESS, denial_reasons[0])
        if upstream:
            return await upstream.dial(host, port, is_tunneled, timeout)
        if addresses is None:
            return ErrorMessage(FetchError.DNS_TEMPORARY, f"temporary failure in resolving {host}")
        error_message = ErrorMessage(FetchError.DNS, f"{host} has no address")
        for address in allowed:
            try:
                async with asyncio.timeout(timeout / min(len(allowed), 2)):
                    return await asyncio.open_connection(address, port)
            except TimeoutError:
                error_message = ErrorMessage(FetchError.TIMEOUT, f"{host}:{port} did not accept a connection")
            except OSError as error:
                error_message = ErrorMessage(
                    FetchError.CONNECT, f"{host}:{port}: {os.strerror(error.errno or 0)}"
                )
        return error_message

    def _check_address(self, text: str, port: int) -> Verdict:
        address = parse_effective_address(text)
        if port in self.listener_ports and (str(address) == LISTEN_HOST or address.is_unspecified):
            return Verdict(False, f"port {port} of {address} is the crawl's own proxy")
        return self._guard.check_address(address, port)

    async def _resolve_host(self, host: str) -> list[str] | None:
        """Empty if `host` does not exist, and None after a temporary resolver error."""
        if _is_ip_literal(host.strip("[]")):
            addresses = [host.strip("[]")]
        elif f".{host}".rstrip(".").endswith(".localhost"):  # browsers send no DNS query for these
            addresses = ["127.0.0.1", "::1"]
        else:
            period = monotonic() // _DNS_CACHE_TTL
            try:
                addresses = await asyncio.wrap_future(self._resolvers.submit(self._query_dns, host, period))
            except UnicodeError:
                return []
            except OSError as error:
                return [] if _is_nonexistent(host, error) else None
        for port in self._unpinned_seeds.pop(host, ()):
            for address in addresses:
                self._guard.allow_seed_address(parse_effective_address(address), port)
        return addresses


def _is_nonexistent(host: str, error: OSError) -> bool:
    if host.rstrip(".").endswith(".invalid"):  # RFC 6761
        return True
    return isinstance(error, socket.gaierror) and error.errno not in _TEMPORARY_ERRORS


def _is_ip_literal(host: str) -> bool:
    try:
        parse_effective_address(host)
    except ValueError:
        return False
    return True


def _query_dns(host: str, _period: float) -> list[str]:
    """IPv4 comes first, since a broken route to IPv6 is common and costs a timeout."""
    address_infos = sorted(
        socket.getaddrinfo(host, None, type=socket.SOCK_STREAM), key=lambda address_info: address_info[0]
    )
    return list(dict.fromkeys(str(address_info[4][0]) for address_info in address_infos))

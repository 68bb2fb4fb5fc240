"""Blocks requests that the job excludes, and requests that could change the site."""

import re
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from weakref import WeakSet

from browsercrawl.errors import UsageError
from browsercrawl.model import FetchError, Headers
from browsercrawl.policy.action_links import is_command_embed, is_unsafe_prefetch
from browsercrawl.policy.request_classification import OutgoingRequest
from browsercrawl.policy.write_policy import WritePolicy
from browsercrawl.proxy.flow import Flow, decode_headers
from browsercrawl.proxy.resource_types import classify_media_type, classify_request
from browsercrawl.settings.files import decode_text, read_file
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls

_DOMAIN = r"[\w-]+(?:\.[\w-]+)+"
_ADBLOCK_RULE = re.compile(rf"(@@)?\|\|({_DOMAIN})\^\|?(?:\$([\w,-]+))?")
_HOSTNAME = re.compile(rf"(?:https?://|\*?\.)?({_DOMAIN})[./]?")
_COMMENT = re.compile(r"(^|\s)[#!].*")
_THIRD_PARTY = {"third-party", "3p"}
_DOMAIN_WIDE_OPTIONS = {"", "all", "important", *_THIRD_PARTY}
_SPECULATIVE_BLOCK_REASON = (
    "the page did not need it yet; if it only reads, add its URL to network.allow_writes"
)


class BlockList:
    """A listed domain includes its subdomains. Adblock rules for part of a domain are ignored."""

    def __init__(self, path: Path) -> None:
        self._blocked: dict[str, bool] = {}  # True if it is blocked only as a third party
        self._excepted: set[str] = set()
        for line in decode_text(read_file(path, "block list")).lower().splitlines():
            self._parse_line(_COMMENT.sub("", line).strip())
        if not self._blocked:
            raise UsageError(
                f"The block list {path} names no hosts. Write one per line, "
                "as `ads.example`, `0.0.0.0 ads.example` or `||ads.example^`."
            )

    def _parse_line(self, line: str) -> None:
        if rule := _ADBLOCK_RULE.fullmatch(line):
            exception, domain, options = rule[1], _to_punycode(rule[2]), set((rule[3] or "").split(","))
            if options <= _DOMAIN_WIDE_OPTIONS and exception:
                self._excepted.add(domain)
            elif options <= _DOMAIN_WIDE_OPTIONS:
                self._blocked[domain] = self._blocked.get(domain, True) and bool(options & _THIRD_PARTY)
        elif not re.search(r"[#$|^@]", line):
            for word in re.split(r"[\s,;\"']+", line):
                if (name := _HOSTNAME.fullmatch(word)) and not urls.is_ip_address(name[1]):
                    self._blocked[_to_punycode(name[1])] = False

    def find_entry(self, host: str, page_host: str) -> str | None:
        """The listed domain that blocks requests to `host` from a page on `page_host`."""
        domains = urls.list_parent_domains(host)
        if not self._excepted.isdisjoint(domains):
            return None
        for domain in filter(self._blocked.__contains__, domains):
            is_third_party = urls.get_registered_domain(host) != urls.get_registered_domain(page_host)
            if is_third_party or not self._blocked[domain]:
                return domain
        return None


def _to_punycode(domain: str) -> str:
    url = None if domain.isascii() else urls.normalize_url(f"http://{domain}/")
    return urls.split_url(url).host if url else domain


class RequestFilter:
    """Applies the scope rules, `network.block_list`, `network.reject` and `network.reject_media_types`."""

    def __init__(self) -> None:
        self._load_block_list = cache(BlockList)  # per crawl, so the next one sees an edited file

    async def request(self, flow: Flow) -> None:
        if flow.document_url:
            return
        verdict = await flow.session.policy.may_load(flow.exchange.url)
        if not verdict.allowed:
            flow.close(FetchError.EXCLUDED, verdict.reason)
        elif not flow.is_robots_txt:
            headers, page_url = decode_headers(flow.request.headers), flow.session.request_log.url
            if reason := self.get_block_reason(flow.settings, flow.exchange.url, headers, page_url):
                flow.close(FetchError.EXCLUDED, reason)

    def get_block_reason(self, settings: Settings, url: str, headers: Headers, page_url: str) -> str | None:
        network = settings.network
        if network.reject and (resource_type := classify_request(url, headers)) in network.reject:
            return f"network.reject has {resource_type}"
        if network.block_list:
            host, page_host = urls.split_url(url).host, urls.split_url(page_url).host
            if entry := self._load_block_list(network.block_list).find_entry(host, page_host):
                return f"the block list has {entry}"
        return None

    def responseheaders(self, flow: Flow) -> None:
        network, exchange = flow.settings.network, flow.exchange
        if flow.is_robots_txt or flow.received_response.status_code // 100 != 2:
            return
        if network.reject and (resource_type := classify_media_type(exchange.media_type)) in network.reject:
            flow.close(FetchError.EXCLUDED, f"network.reject has {resource_type}")
        for pattern in network.reject_media_types:
            if fnmatchcase(exchange.media_type, pattern):
                flow.close(FetchError.EXCLUDED, f"network.reject_media_types has {pattern}")


class UnsafeRequestFilter:
    """Applies the `WritePolicy` to every request, and to every WebSocket message from the page."""

    def __init__(self) -> None:
        self._flows_with_blocked_message: WeakSet[Flow] = WeakSet()

    def request(self, flow: Flow) -> None:
        if flow.document_url:  # the scope rules have decided the page's own URL
            return
        headers = flow.request.headers
        request = OutgoingRequest(
            flow.request.method,
            flow.exchange.url,
            flow.request.raw_content or b"",
            # Chromium sends Sec-Fetch-Mode to secure origins only, and the other header to all.
            is_navigation=headers.get("sec-fetch-mode") == "navigate"
            or "upgrade-insecure-requests" in headers,
            method_override=headers.get("x-http-method-override", ""),
        )
        verdict = _get_write_policy(flow).check_request(flow.initiator, request)
        if not verdict.allowed:
            flow.close(FetchError.WOULD_CHANGE, verdict.reason)

    def websocket_message(self, flow: Flow) -> None:
        assert flow.websocket
        message = flow.websocket.messages[-1]
        if not message.from_client:
            return
        initiator = flow.session.request_log.tab_state.initiator
        verdict = _get_write_policy(flow).check_message(initiator, flow.exchange.url, message.content)
        if not verdict.allowed:
            message.dropped = True
            if flow not in self._flows_with_blocked_message:  # one log entry for each WebSocket
                self._flows_with_blocked_message.add(flow)
                flow.log_blocked_message(FetchError.WOULD_CHANGE, verdict.reason)


def _get_write_policy(flow: Flow) -> WritePolicy:
    return WritePolicy(flow.settings.logged_in, flow.settings.network.allow_writes)


class SpeculativeRequestFilter:
    """Blocks action URLs among the requests that no page needs yet: prefetches and `HttpClient` requests."""

    def request(self, flow: Flow) -> None:
        if flow.document_url or flow.exchange.error:
            return
        url = flow.exchange.url
        is_prefetch = "prefetch" in flow.request.headers.get("sec-purpose", "")
        if (is_prefetch and is_unsafe_prefetch(url, flow.settings)) or (
            flow.is_crawler_request and is_command_embed(url, flow.settings)
        ):
            flow.close(FetchError.WOULD_CHANGE, _SPECULATIVE_BLOCK_REASON)

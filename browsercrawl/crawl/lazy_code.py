"""Fetches the code chunks, precached files and search index files that a page's scripts name."""

import asyncio
from itertools import islice
from time import monotonic

from cachetools import FIFOCache, LRUCache

from browsercrawl.crawl.speculative import SpeculativeSession
from browsercrawl.extract.embeds import find_embeds
from browsercrawl.extract.pagefind import find_pagefind_references, is_pagefind_file
from browsercrawl.extract.scripts import find_script_references
from browsercrawl.model import Exchange, get_header
from browsercrawl.policy.subresources import is_same_site
from browsercrawl.util import urls

_LABEL = "code chunks and index files"
_MAX_SCANNED_FILES = 100_000
_MAX_BACKLOGS = 200
_BATCH_SIZE = 16


def _is_script(exchange: Exchange) -> bool:
    return exchange.media_type.endswith(("javascript", "ecmascript"))


def _find_references(exchange: Exchange, body: bytes) -> list[str]:
    if is_pagefind_file(exchange.url):
        return find_pagefind_references(body, exchange.url)
    if not _is_script(exchange):
        return find_embeds(body, exchange.media_type, exchange.url).urls
    found = find_script_references(body.decode("utf-8", "replace"), exchange.url)
    return [url for url in found if is_same_site(url, exchange.url)]


class LazyCodeFetcher:
    """Scans each script once. What one page has no time or budget for is left to its origin's next page."""

    def __init__(self) -> None:
        self._scanned: FIFOCache[tuple[str, str | None], bool] = FIFOCache(_MAX_SCANNED_FILES)
        self._backlogs: LRUCache[str, dict[str, None]] = LRUCache(_MAX_BACKLOGS)

    async def fetch_files(self, session: SpeculativeSession) -> None:
        if not (remaining_count := session.settings.page.max_lazy_files):
            return
        origin = urls.split_url(session.document.url).origin
        backlog = self._backlogs.setdefault(origin, {})
        exchanges = list(session.capture.request_log.exchanges)  # with those of repeat loads
        await self._scan_responses(session, _select_own_code(exchanges, session.document.url), backlog)
        while backlog and remaining_count > 0 and monotonic() < session.deadline:
            batch = list(islice(backlog, min(remaining_count, _BATCH_SIZE)))
            for url in batch:
                del backlog[url]
            fetched = await session.fetch_urls(batch, _LABEL)
            if monotonic() >= session.deadline:
                backlog |= dict.fromkeys(batch)  # those that are archived will be skipped
            remaining_count -= len(fetched)
            parents = [
                exchange
                for exchange in fetched
                if _has_references(exchange) or exchange.media_type == "text/css"
            ]
            await self._scan_responses(session, parents, backlog)
        session.report_omitted(
            _LABEL, len(backlog), "page.timeout" if remaining_count > 0 else "page.max_lazy_files"
        )

    async def _scan_responses(
        self, session: SpeculativeSession, exchanges: list[Exchange], backlog: dict[str, None]
    ) -> None:
        for exchange in exchanges:
            key = (exchange.url, exchange.digest)
            if exchange.status == 200 and not exchange.error and key not in self._scanned:
                self._scanned[key] = True
                body = await session.read_body(exchange)
                backlog |= dict.fromkeys(await asyncio.to_thread(_find_references, exchange, body))


def _has_references(exchange: Exchange) -> bool:
    return _is_script(exchange) or is_pagefind_file(exchange.url)


def _select_own_code(exchanges: list[Exchange], page_url: str) -> list[Exchange]:
    """Scripts of the page's site, or of a CDN that serves its styles too. Advertisers and players are not."""
    own_origins = {
        urls.split_url(exchange.url).origin
        for exchange in exchanges
        if exchange.media_type == "text/css"
        and is_same_site(get_header(exchange.request_headers, "referer") or page_url, page_url)
    }
    return [
        exchange
        for exchange in exchanges
        if _has_references(exchange)
        and (urls.split_url(exchange.url).origin in own_origins or is_same_site(exchange.url, page_url))
    ]

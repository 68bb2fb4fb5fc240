"""Reads the links of documents that are not HTML: sitemaps, feeds and PDFs."""

import asyncio
from http import HTTPStatus

from browsercrawl.crawl.redirect_chain import RedirectChain
from browsercrawl.extract.pdf import MAX_PDF_BYTES, read_pdf
from browsercrawl.extract.sitemap import ListFormat, SitemapEntry, detect_list_format, read_sitemap
from browsercrawl.model import Exchange, Hop, Link, Rendering
from browsercrawl.proxy.client import HttpClient
from browsercrawl.settings.model import Settings
from browsercrawl.warc.decoding import DecodingError

_SNIFFED_BYTES = 8192
_PDF_HEADER_BYTES = 1024  # readers accept the header anywhere in these


async def read_document_links(
    client: HttpClient, chain: RedirectChain, rendering: Rendering | None
) -> Rendering | None:
    """None for other formats. The content determines the format, since Content-Type is often wrong."""
    document, settings = chain.request_log.document, chain.settings
    if document is None or chain.has_unfollowed_redirect or not settings.follow_links:
        return None
    is_seed = not chain.current_lease.candidate.hops
    if document.is_html and rendering and rendering.links and not is_seed:
        return None
    copies = [exchange for exchange in chain.request_log.exchanges if _is_complete_copy(exchange, document)]
    if not copies:
        return None
    start = await asyncio.to_thread(client.read_body, copies[0], _SNIFFED_BYTES)
    list_format = detect_list_format(start)
    if list_format is None and b"%PDF-" in start[:_PDF_HEADER_BYTES] and not (rendering and rendering.links):
        return await read_pdf(
            await asyncio.to_thread(client.read_body, copies[0], MAX_PDF_BYTES + 1), document.url
        )
    is_enabled_sitemap = list_format is ListFormat.SITEMAP and settings.sitemaps is not False
    if list_format is ListFormat.FEED or is_enabled_sitemap or (list_format and is_seed):
        return await asyncio.to_thread(_read_list, client, copies[0], settings, is_seed)
    return None


def _is_complete_copy(exchange: Exchange, document: Exchange) -> bool:
    is_successful = exchange.status == HTTPStatus.OK and exchange.error is None
    return is_successful and exchange.method == "GET" and exchange.url == document.url


def _read_list(client: HttpClient, response: Exchange, settings: Settings, is_seed: bool) -> Rendering:
    """An error makes a seed partial. For a linked document it is a note, as the file itself is complete."""
    result = Rendering()
    messages = result.losses if is_seed else result.notes

    def record_error(reason: str) -> None:
        messages.append(f"not all of its entries were read: {reason}")

    try:
        with client.open_body(response) as body:
            for entry in read_sitemap(body, response.url, record_error, period=settings.sitemap_period):
                result.links.append(Link(entry.url, _select_hop(entry, is_seed)))
    except DecodingError as error:
        record_error(f"its Content-Encoding could not be decoded: {error}")
    return result


def _select_hop(entry: SitemapEntry, is_seed: bool) -> Hop:
    if entry.is_enclosure:
        return Hop.ENCLOSURE
    if not is_seed:
        return Hop.LINK
    return Hop.PREREQUISITE if entry.is_sitemap else Hop.SITEMAP

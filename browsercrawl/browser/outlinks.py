"""Adds the URLs that the in-page agent extracted to a page's links and embeds."""

import html
from collections.abc import Iterable
from typing import Any

from browsercrawl.extract.html import read_html_text_async
from browsercrawl.model import Hop, Link, Rendering
from browsercrawl.util import urls


async def add_frame_outlinks(
    rendering: Rendering,
    extracted: dict[str, Any],
    page_url: str,
    *,
    is_top: bool,
    refresh_header: str | None,
) -> None:
    """`extracted` is one frame's result of `finishPage` in js/agent/index.js."""
    markup = extracted["markup"]
    if is_top and refresh_header:
        markup += f'<meta http-equiv=refresh content="{html.escape(refresh_header)}">'
    await add_html_outlinks(rendering, markup, extracted["base"], may_redirect=is_top)
    add_links(rendering, extracted["links"])
    if extracted["anchors"]:
        rendering.anchors += (await read_html_text_async(extracted["anchors"], page_url)).anchors
    add_intercepted_navigations(rendering, extracted["navigations"])


async def add_html_outlinks(
    rendering: Rendering, markup: str, base: str, *, may_redirect: bool = False
) -> None:
    """Parse `markup` like a page's source. Without `may_redirect`, a meta refresh is an ordinary link."""
    if not (markup and (url := urls.normalize_url(base))):
        return
    extracted = await read_html_text_async(markup, url)
    rendering.embeds = list(dict.fromkeys(rendering.embeds + extracted.embeds))
    rendering.links += [link if may_redirect else Link(link.url) for link in extracted.links]
    rendering.anchors += extracted.anchors
    rendering.losses += [loss for loss in extracted.losses if loss not in rendering.losses]


def add_links(rendering: Rendering, references: Iterable[str], hop: Hop = Hop.LINK) -> None:
    rendering.links += [Link(url, hop) for url in map(urls.normalize_url, references) if url]


def add_intercepted_navigations(rendering: Rendering, navigations: Iterable[tuple[str, bool]]) -> None:
    """Add each `(url, is_link)`. A navigation that no user action caused is a redirect."""
    for url, is_link in navigations:
        add_links(rendering, [url], Hop.LINK if is_link else Hop.REDIRECT)
    rendering.links = list(dict.fromkeys(rendering.links))

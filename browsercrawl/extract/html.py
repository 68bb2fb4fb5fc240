"""Extraction of URLs and text from HTML source, without a browser."""

import asyncio
import re
from collections import Counter
from collections.abc import Generator, Iterator
from urllib.parse import quote

from selectolax.lexbor import LexborHTMLParser, LexborNode
from w3lib.encoding import html_to_unicode

from browsercrawl.extract.anchors import read_anchor
from browsercrawl.extract.css import find_css_references
from browsercrawl.extract.references import (
    MAX_DOCUMENT_BYTES,
    is_exhausted,
    resolve_embed_urls,
    resolve_references,
    resolve_unique_urls,
)
from browsercrawl.model import Anchor, Hop, Link, Rendering
from browsercrawl.util.formatting import BUILT_IN_LIMIT
from browsercrawl.util.urls import normalize_url, strip_fragment

MAX_NESTING = 5_000  # parsing time is quadratic in the depth; Chromium's own limit is 512

_CONTAINER_TAG = re.compile(
    r"<(/?)(div|span|section|article|aside|header|footer|nav|main|center|blockquote|figure|ul|ol|dl)[\s/>]",
    re.IGNORECASE,
)
_LINK_ATTRIBUTES = {"a": ("href", "xlink:href"), "area": ("href",), "frame": ("src",), "iframe": ("src",)}
_EMBED_ATTRIBUTES = {
    **dict.fromkeys(("script", "audio", "track", "embed", "input"), ("src",)),
    **dict.fromkeys(("img", "source"), ("src", "data-src")),
    **dict.fromkeys(("body", "table", "tr", "td", "th"), ("background",)),
    **dict.fromkeys(("image", "use"), ("href", "xlink:href")),
    "video": ("src", "poster"),
    "object": ("data",),
}
_SRCSET_ATTRIBUTES = ("srcset", "data-srcset", "imagesrcset")
_FILE_RELATION = re.compile(r"stylesheet|icon|preload|manifest|image", re.IGNORECASE)
_PAGE_RELATION = re.compile(r"\b(next|prev)\b", re.IGNORECASE)
_FEED_SELECTOR = 'link[href][rel~="alternate" i]:is([type*="rss+xml" i], [type*="atom+xml" i])'
_PREVIEW_IMAGE_META = re.compile(r"(og|twitter):image(:(url|secure_url|src))?|msapplication-tileimage")
_SRCSET_CANDIDATE = re.compile(r"[\s,]*+(\S++)(?:(?<=,)|(?:[^,(]++|\([^)]*+\)?)*+)|[\s,]+")
_REFRESH = re.compile(r"""\s*[\d.]+[\s;,]+(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.+))""", re.IGNORECASE)
_INVISIBLE_TAGS = ["script", "style", "template", "iframe", "noframes", "title"]
_BLOCK_SELECTOR = (
    "address,article,aside,blockquote,br,dd,div,dt,figcaption,footer,h1,h2,h3,h4,h5,h6,header,hr,li,main,"
)
_BLOCK_SELECTOR += "nav,option,p,pre,section,summary,td,th"
_PARAGRAPH_SEPARATOR = "\u2029"  # marks block boundaries, since newlines in the source are only whitespace
_MIN_THREADED_SIZE = 200_000  # smaller documents block the event loop for less than a thread would cost
_SIZE_LIMIT_MESSAGE = (
    f"only the first {MAX_DOCUMENT_BYTES >> 20} MiB of its HTML were searched for URLs ({BUILT_IN_LIMIT})"
)
_NESTING_LIMIT_MESSAGE = (
    f"its HTML was searched for URLs only up to a nesting depth of {MAX_NESTING:,} ({BUILT_IN_LIMIT})"
)
_REFERENCE_LIMIT_MESSAGE = f"its HTML has too many URLs to extract all of them ({BUILT_IN_LIMIT})"


async def read_html_async(source: bytes, url: str, content_type: str) -> Rendering:
    """Like `read_html`, but parses a large `source` on a thread."""
    if len(source) < _MIN_THREADED_SIZE:
        return read_html(source, url, content_type)
    return await asyncio.to_thread(read_html, source, url, content_type)


async def read_html_text_async(text: str, url: str) -> Rendering:
    """Like `read_html_text`, but parses a large `text` on a thread."""
    if len(text) < _MIN_THREADED_SIZE:
        return read_html_text(text, url)
    return await asyncio.to_thread(read_html_text, text, url)


def decode_html(source: bytes, content_type: str) -> tuple[str, str]:
    """Returns the encoding that a browser would choose, and the decoded text."""
    return html_to_unicode(content_type, source[:MAX_DOCUMENT_BYTES])


def read_html(source: bytes, url: str, content_type: str) -> Rendering:
    """Decode a response body and pass it to `read_html_text`."""
    encoding, text = decode_html(source, content_type)
    rendering = read_html_text(text, url, encoding)
    if len(source) > MAX_DOCUMENT_BYTES:
        rendering.losses.append(_SIZE_LIMIT_MESSAGE)
    return rendering


def read_html_text(text: str, url: str, encoding: str = "utf-8") -> Rendering:
    """Extract the links, embeds and visible text. `encoding` is used to percent-encode queries.

    Frames are returned as links, because each is a separate document to parse.
    """
    markup = truncate_deep_nesting(text[:MAX_DOCUMENT_BYTES])
    tree = LexborHTMLParser(markup)
    base_element = tree.css_first("base[href]")
    base = (base_element and normalize_url(_get_attribute(base_element, "href"), url)) or strip_fragment(url)

    def encode_queries(references: Iterator[str]) -> Generator[str]:
        return (_encode_query(reference, encoding) for reference in references)

    redirects = resolve_unique_urls(encode_queries(_find_refresh_targets(tree)), base)
    page_references = encode_queries(_find_page_references(tree))
    embed_references = encode_queries(_find_embed_references(tree))
    pages = resolve_unique_urls(page_references, base)
    title = tree.css_first("title:not(svg *)")
    rendering = Rendering(
        title=" ".join(title.text().split()) if title else "",
        links=[Link(target, Hop.REDIRECT) for target in redirects[:1]] + [Link(page) for page in pages],
        anchors=list(_read_anchors(tree, base, encoding)),
        embeds=resolve_embed_urls(embed_references, base),
        robots_meta=[
            (_get_attribute(meta, "name"), _get_attribute(meta, "content"))
            for meta in tree.css("meta[name][content]")
        ],
    )
    rendering.text = _extract_text(tree)
    if len(text) > MAX_DOCUMENT_BYTES:
        rendering.losses.append(_SIZE_LIMIT_MESSAGE)
    if len(markup) < min(len(text), MAX_DOCUMENT_BYTES):
        rendering.losses.append(_NESTING_LIMIT_MESSAGE)
    if not (is_exhausted(page_references) and is_exhausted(embed_references)):
        rendering.losses.append(_REFERENCE_LIMIT_MESSAGE)
    return rendering


def truncate_deep_nesting(markup: str) -> str:
    if markup.count("<") < 4 * MAX_NESTING:  # too few tags to be slow
        return markup
    unclosed: Counter[str] = Counter()
    depth = 0
    for tag in _CONTAINER_TAG.finditer(markup):
        name = tag[2].lower()
        step = -min(unclosed[name], 1) if tag[1] else 1
        unclosed[name] += step
        depth += step
        if depth > MAX_NESTING:
            return markup[: tag.start()]
    return markup


def _get_attribute(node: LexborNode, attribute: str) -> str:
    return node.attrs.get(attribute) or ""


def _encode_query(reference: str, encoding: str) -> str:
    """Browsers encode the query in the page's `encoding`, but the path always in UTF-8."""
    if reference.isascii() or encoding.startswith("utf"):
        return reference
    address, hash_sign, fragment = reference.partition("#")
    path, question_mark, query = address.partition("?")
    query = re.sub(r"[^\0-\x7f]+", lambda match: quote(match[0].encode(encoding, "xmlcharrefreplace")), query)
    return path + question_mark + query + hash_sign + fragment


def _find_refresh_targets(tree: LexborHTMLParser) -> Iterator[str]:
    for meta in tree.css('meta[http-equiv="refresh" i]:not(noscript *)'):
        if refresh := _REFRESH.match(_get_attribute(meta, "content")):
            yield "".join(refresh.groups(""))


def _find_attribute_values(tree: LexborHTMLParser, attributes: dict[str, tuple[str, ...]]) -> Iterator[str]:
    for node in tree.css(",".join(attributes)):
        values = node.attributes
        yield from filter(None, map(values.get, attributes.get(node.tag or "", ())))


def _find_link_relations(tree: LexborHTMLParser, relation: re.Pattern[str]) -> Iterator[str]:
    return (
        _get_attribute(link, "href")
        for link in tree.css("link[href]")
        if relation.search(_get_attribute(link, "rel"))
    )


def _find_page_references(tree: LexborHTMLParser) -> Iterator[str]:
    yield from _find_attribute_values(tree, _LINK_ATTRIBUTES)
    yield from _find_link_relations(tree, _PAGE_RELATION)
    yield from (_get_attribute(link, "href") for link in tree.css(_FEED_SELECTOR))


def _read_anchors(tree: LexborHTMLParser, base: str, encoding: str) -> Iterator[Anchor]:
    nodes = tree.css("a[href], area[href]")
    references = (_encode_query(_get_attribute(node, "href"), encoding) for node in nodes)
    for node, url in zip(nodes, resolve_references(references, base), strict=False):
        if url:
            yield read_anchor(node, url)


def _find_embed_references(tree: LexborHTMLParser) -> Iterator[str]:
    yield from _find_link_relations(tree, _FILE_RELATION)
    yield from _find_attribute_values(tree, _EMBED_ATTRIBUTES)
    for attribute in _SRCSET_ATTRIBUTES:
        for node in tree.css(f"[{attribute}]"):
            yield from (
                candidate.rstrip(",")
                for candidate in _SRCSET_CANDIDATE.findall(_get_attribute(node, attribute))
            )
    for meta in tree.css("meta[content]"):
        if _PREVIEW_IMAGE_META.fullmatch(
            (_get_attribute(meta, "property") or _get_attribute(meta, "name")).lower()
        ):
            yield _get_attribute(meta, "content")
    for node in tree.css("style"):
        yield from find_css_references(node.text())
    for node in tree.css('[style*="("]'):
        yield from find_css_references(_get_attribute(node, "style"))


def _extract_text(tree: LexborHTMLParser) -> str:
    """Returns one line for each block element. Modifies `tree`."""
    tree.strip_tags(_INVISIBLE_TAGS)
    for block in tree.css(_BLOCK_SELECTOR):
        block.insert_before(_PARAGRAPH_SEPARATOR)
        block.insert_after(_PARAGRAPH_SEPARATOR)
    lines = tree.body.text().split(_PARAGRAPH_SEPARATOR) if tree.body else []
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))

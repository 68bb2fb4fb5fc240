"""Which subresources a page needs, as opposed to beacons, analytics and speculative requests."""

from functools import cached_property
from mimetypes import guess_file_type

from selectolax.lexbor import LexborHTMLParser, LexborNode

from browsercrawl.model import Exchange, get_header
from browsercrawl.util import urls

_REPORT_TYPES = ("text/ping", "application/csp-report", "application/reports+json")
_DESTINATIONS_BY_ACCEPT = {"image/": "image", "text/css": "style", "text/html": "iframe"}
_DESTINATIONS_BY_SUFFIX = {".js": "script", ".mjs": "script", ".css": "style", ".woff2": "font"}


def get_destination(resource: Exchange) -> str:
    """The Fetch destination. Chromium sends it to secure origins only, so elsewhere it is inferred."""
    if destination := get_header(resource.request_headers, "sec-fetch-dest"):
        return destination
    accept, path = get_header(resource.request_headers, "accept"), urls.split_url(resource.url).path
    by_accept = (name for prefix, name in _DESTINATIONS_BY_ACCEPT.items() if accept.startswith(prefix))
    by_suffix = (name for suffix, name in _DESTINATIONS_BY_SUFFIX.items() if path.endswith(suffix))
    return next(by_accept, None) or next(by_suffix, "empty")


def is_same_site(url: str, other_url: str) -> bool:
    return urls.get_registered_domain(urls.split_url(url).host) == urls.get_registered_domain(
        urls.split_url(other_url).host
    )


class PageDependencies:
    """Decides by how a resource was requested and embedded, never by its host name."""

    def __init__(self, page_url: str, markup: str, *, has_text: bool) -> None:
        self._page_url, self._markup, self._has_text = page_url, markup, has_text

    def is_required(self, resource: Exchange) -> bool:
        is_third_party = not is_same_site(resource.url, self._page_url)
        if _is_beacon(resource, is_third_party) or _is_speculative(resource):
            return False
        elements = self._elements_by_url.get(resource.url, [])
        if elements and all(map(_is_invisible, elements)):
            return False
        destination = get_destination(resource)
        if destination == "image" and not elements and _is_pixel_url(resource.url):
            return urls.split_url(resource.url).path in self._image_references
        is_async_script = bool(elements) and all(map(_is_async_script, elements))
        return not (is_third_party and is_async_script and self._has_text)

    @cached_property
    def _tree(self) -> LexborHTMLParser:
        return LexborHTMLParser(self._markup)

    @cached_property
    def _elements_by_url(self) -> dict[str | None, list[LexborNode]]:
        elements: dict[str | None, list[LexborNode]] = {}
        for element in self._tree.css("img[src], iframe[src], script[src]"):
            url = urls.normalize_url(urls.strip_fragment(element.attributes["src"] or ""), self._page_url)
            elements.setdefault(url, []).append(element)
        return elements

    @cached_property
    def _image_references(self) -> str:
        """The text of the other attributes that can name an image."""
        names = ("srcset", "poster", "style")
        elements = self._tree.css(", ".join(f"[{name}]" for name in names))
        return " ".join(element.attributes.get(name) or "" for element in elements for name in names)


def _is_beacon(resource: Exchange, is_third_party: bool) -> bool:
    """Whether the request only delivers data, so that the page does not use its response."""
    mode = get_header(resource.request_headers, "sec-fetch-mode")
    content_type = get_header(resource.request_headers, "content-type").lower()
    if content_type.startswith(_REPORT_TYPES):
        return True
    if mode == "no-cors" and get_destination(resource) in ("empty", "report"):
        return True
    # Collectors use the content types that need no CORS preflight. APIs use JSON.
    is_simple_post = resource.method == "POST" and (not content_type or content_type.startswith("text/plain"))
    return is_simple_post and (is_third_party or not mode)


def _is_speculative(resource: Exchange) -> bool:
    is_prefetch = "prefetch" in get_header(resource.request_headers, "sec-purpose")
    return is_prefetch or urls.split_url(resource.url).path == "/favicon.ico"


def _is_pixel_url(url: str) -> bool:
    """A tracking pixel carries its data in the query, and is a GIF or no image file at all."""
    parts = urls.split_url(url)
    media_type = guess_file_type(parts.path)[0] or ""
    return bool(parts.query) and (media_type == "image/gif" or not media_type.startswith("image/"))


def _is_invisible(element: LexborNode) -> bool:
    attributes = element.attributes
    is_pixel = all(attributes.get(name) in ("0", "1") for name in ("width", "height"))
    is_hidden = "hidden" in attributes or "display:none" in (attributes.get("style") or "").replace(" ", "")
    return is_pixel or (is_hidden and element.tag == "iframe")


def _is_async_script(element: LexborNode) -> bool:
    return element.tag == "script" and "async" in element.attributes

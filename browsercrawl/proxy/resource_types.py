"""Classifies requests and responses as images, scripts, fonts and so on."""

from mimetypes import types_map
from posixpath import splitext

from browsercrawl.model import Headers, get_header
from browsercrawl.settings.sections import ResourceType
from browsercrawl.util import urls

_BY_DESTINATION: dict[str, ResourceType] = {
    "image": "images",
    "video": "video",
    "audio": "audio",
    "font": "fonts",
    "style": "styles",
    **dict.fromkeys(["script", "worker", "sharedworker", "serviceworker"], "scripts"),
}
_BY_MEDIA_TYPE_SUBSTRING: dict[str, ResourceType] = {
    "image/": "images",
    **dict.fromkeys(["video/", "mpegurl", "dash+xml"], "video"),
    "audio/": "audio",
    "font": "fonts",
    "text/css": "styles",
    **dict.fromkeys(["javascript", "ecmascript", "application/wasm"], "scripts"),
}


def classify_media_type(media_type: str) -> ResourceType | None:
    return next(
        (resource_type for part, resource_type in _BY_MEDIA_TYPE_SUBSTRING.items() if part in media_type),
        None,
    )


def classify_request(url: str, headers: Headers) -> ResourceType | None:
    """Chromium sends Sec-Fetch-Dest to secure origins only. Otherwise Accept or the extension decides."""
    if destination := get_header(headers, "sec-fetch-dest"):
        return _BY_DESTINATION.get(destination)
    if (preferred := (get_header(headers, "accept") or "*/*").partition(",")[0]) != "*/*":
        return classify_media_type(preferred)
    extension = splitext(urls.split_url(url).path)[1].lower()
    return classify_media_type(types_map.get(extension, ""))

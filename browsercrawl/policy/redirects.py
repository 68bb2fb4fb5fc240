"""The target of an HTTP redirect."""

from browsercrawl.model import Exchange
from browsercrawl.util import urls

_REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})


def get_redirect_location(exchange: Exchange) -> str:
    """A redirect's first Location, or an empty string. The proxy has percent-encoded its non-ASCII bytes."""
    if exchange.status not in _REDIRECT_STATUSES:
        return ""
    return next((value for name, value in exchange.response_headers if name.lower() == "location"), "")


def get_redirect_target(exchange: Exchange, fragment: str = "") -> str | None:
    """The target inherits the request's `fragment`, unless the Location has its own."""
    if not (reference := get_redirect_location(exchange)):
        return None
    return urls.normalize_url(reference if "#" in reference else reference + fragment, exchange.url)

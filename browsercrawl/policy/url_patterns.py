"""Generalizes a URL to the pattern that it shares with the other pages of its kind."""

import re

from browsercrawl.util import urls

_ROUTE_NAME = re.compile(r"[a-z]{1,24}(?:\.[a-z]{2,5})?|[A-Za-z_-]{1,24}\.(?:php|aspx?|jsp|cgi|cfm|pl|do)")


def get_url_pattern(url: str) -> str:
    """The origin, the shape of the path and the sorted parameter names: `https://a.org/wiki/*?action=*`.

    Only the first path segment is kept, if it is a directory name or the name of a script.
    """
    parts = urls.split_url(url)
    first, *others = parts.path[1:].removesuffix("/").split("/")
    is_route = not first or (_ROUTE_NAME.fullmatch(first) and (others or parts.query))
    path = "/".join([first if is_route else "*", *"*" * len(others)])
    names = sorted({pair.partition("=")[0] for pair in parts.query[1:].split("&") if pair})
    return f"{parts.origin}/{path}{'?' if names else ''}{'&'.join(f'{name}=*' for name in names)}"

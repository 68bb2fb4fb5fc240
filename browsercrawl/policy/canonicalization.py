"""URL canonicalization for the frontier's duplicate check. A page is still fetched with its original URL."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

from browsercrawl.policy.conditions import compile_any_regex
from browsercrawl.settings.scope import LinkSettings
from browsercrawl.util import urls

_PATH_PARAMETER = re.compile(r";([^;/]*)")
# These hold a session ID on some sites and a content ID on others.
_AMBIGUOUS_PARAMETER = re.compile(r"(?<=[?&;])(sid(?==[0-9a-z]{16})|cfid|cftoken)=[^&;#]*", re.I)


def create_canonicalizer(links: LinkSettings) -> Callable[[str], str]:
    """Returns a function that maps all URLs of one page to the same string."""
    is_ignored = lru_cache(maxsize=1024)(compile_any_regex(links.ignore_parameters))

    def canonicalize_url(url: str) -> str:
        if "?" in url or ";" in url:
            parts = urls.split_url(url)
            path = _PATH_PARAMETER.sub(lambda match: "" if is_ignored(match[1]) else match[0], parts.path)
            query = "&".join(pair for pair in parts.query[1:].split("&") if pair and not is_ignored(pair))
            url = f"{parts.origin}{path}{'?' if query else ''}{query}{parts.fragment}"
        return url.lower() if links.ignore_case else url

    return canonicalize_url


def strip_session_ids(url: str) -> str:
    return _AMBIGUOUS_PARAMETER.sub(r"\1=", url)


def _get_session_ids(url: str) -> list[str]:
    return [match[0] for match in _AMBIGUOUS_PARAMETER.finditer(url)]


def find_session_links(page_url: str, link_urls: Iterable[str]) -> dict[str, str]:
    """The links that look as if the page had issued a new session ID, each with its stripped URL.

    Such a page puts a new value on its links to several URLs. A page that lists content by ID links to
    one URL with several values, and then no link is returned.
    """
    own_ids = _get_session_ids(page_url)
    links = {url: strip_session_ids(url) for url in link_urls if _get_session_ids(url) not in ([], own_ids)}
    value_counts = Counter(links.values())
    single_count = sum(count == 1 for count in value_counts.values())
    is_listing = single_count < 2 or 2 * single_count <= len(value_counts)
    return {} if is_listing else links

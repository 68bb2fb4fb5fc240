"""SURTs for scope checks: URLs with reversed host labels, so that a domain or a directory is a prefix."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from browsercrawl.util import urls


class PrefixSet:
    """Tests whether a string starts with any prefix of a set, in logarithmic time."""

    def __init__(self, prefixes: Iterable[str] = ()) -> None:
        self._sorted: list[str] = []  # no element is a prefix of another
        for prefix in sorted(prefixes):
            self.add(prefix)

    def matches(self, text: str) -> bool:
        index = bisect_right(self._sorted, text)
        return index > 0 and text.startswith(self._sorted[index - 1])

    def add(self, prefix: str) -> bool:
        """Returns False if the set already matches `prefix`."""
        if self.matches(prefix):
            return False
        start = end = bisect_left(self._sorted, prefix)
        while end < len(self._sorted) and self._sorted[end].startswith(prefix):
            end += 1
        self._sorted[start:end] = [prefix]
        return True


def to_host_prefix(host: str) -> str:
    """`org,example,www,` for `www.example.org`. An IP address keeps its order."""
    return (host if urls.is_ip_address(host) else urls.reverse_host_labels(host.rstrip("."))) + ","


def format_port_suffix(parts: urls.UrlComponents) -> str:
    return "" if parts.port in (80, 443) else f":{parts.port}"


def to_surt(url: str) -> str:
    """A URL as Heritrix compares it with prefixes: in lower case, with https written as http."""
    parts = urls.split_url(url)
    host = parts.host if urls.is_ip_address(parts.host) else to_host_prefix(parts.host)
    return f"http://({host}{format_port_suffix(parts)}){parts.path}{parts.query}{parts.fragment}".lower()


def compile_surt_prefixes(prefix_specs: Iterable[str]) -> PrefixSet:
    """Each of `prefix_specs` is a SURT, a URL, or a bare domain, which includes its subdomains."""
    return PrefixSet(prefix for text in prefix_specs for prefix in _parse_surt_prefixes(text))


def _parse_surt_prefixes(text: str) -> list[str]:
    if "(" in text.split("://", 1)[-1].partition("/")[0]:
        return ["http://(" + text.lower().partition("(")[2]]
    url = urls.normalize_url(text if "://" in text else f"http://{text}")
    if url is None:
        return []
    if "/" in text or format_port_suffix(urls.split_url(url)):
        return [to_surt(url)]
    host_prefix = to_surt(url).removesuffix(")/")
    return (
        [f"{host_prefix})", f"{host_prefix}:"]
        if urls.is_ip_address(urls.split_url(url).host)
        else [host_prefix]
    )

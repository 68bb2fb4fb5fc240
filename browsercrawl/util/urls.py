"""URL normalization (WHATWG) and splitting."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import ada_url

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList


MAX_URL_LENGTH = 65_536
_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


class UrlComponents(NamedTuple):
    scheme: str
    host: str  # an IPv6 address keeps its brackets
    port: int
    path: str
    query: str  # with its "?"
    fragment: str  # with its "#"

    @property
    def authority(self) -> str:
        """The host, with the port unless that is the scheme's default."""
        return self.host if self.port == _DEFAULT_PORTS[self.scheme] else f"{self.host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"


def normalize_url(reference: str, base: str | None = None) -> str | None:
    """Resolve `reference` against `base`. Returns None unless the result is a valid http(s) URL.

    Hash routes (`#/`, `#!`) are kept, since they are pages. Other fragments and credentials are removed.
    """
    if len(reference) > MAX_URL_LENGTH:
        return None
    try:
        url = ada_url.join_url(base, reference) if base else ada_url.normalize_url(reference)
    except ValueError:
        return None
    if not url.startswith(("http://", "https://")):
        return None
    scheme, _, authority, rest = url.split("/", 3)
    path, _, fragment = rest.partition("#")
    route = f"#{fragment}" if _is_route(fragment) else ""
    return f"{scheme}//{authority.rpartition('@')[2]}/{path}{route}"


def _is_route(fragment: str) -> bool:
    # A bare "#/" is a router's initial route, so it is the same page as no fragment.
    return fragment.startswith(("/", "!")) and fragment not in ("/", "!", "!/")


def strip_fragment(url: str) -> str:
    return url.partition("#")[0]


@lru_cache(maxsize=4096)
def split_url(url: str) -> UrlComponents:
    """Split a normalized URL. String operations are ten times as fast as parsing it again."""
    url, hash_sign, fragment = url.partition("#")
    url, question_mark, query = url.partition("?")
    scheme, _, rest = url.partition("://")
    authority, _, path = rest.partition("/")
    host, port = authority, _DEFAULT_PORTS[scheme]
    if ":" in authority and not authority.endswith("]"):
        host, _, digits = authority.rpartition(":")
        port = int(digits)
    return UrlComponents(scheme, host, port, f"/{path}", question_mark + query, hash_sign + fragment)


def reverse_host_labels(host: str) -> str:
    """The host in SURT order: `org,example,www` for `www.example.org`."""
    return ",".join(reversed(host.split(".")))


def is_ip_address(host: str) -> bool:
    return host.startswith("[") or host.rpartition(".")[2].isdigit()


@lru_cache(maxsize=4096)
def get_registered_domain(host: str) -> str:
    """The registrable domain of `host`: `example.co.uk` for `www.example.co.uk`."""
    return host if is_ip_address(host) else _load_public_suffix_list().privatesuffix(host) or host


@cache
def _load_public_suffix_list() -> PublicSuffixList:
    from publicsuffixlist import PublicSuffixList  # loading the list takes longer than most commands

    return PublicSuffixList()


def list_parent_domains(host: str) -> list[str]:
    """`host`, then each of its parent domains. An IP address has none."""
    labels = [host] if is_ip_address(host) else host.rstrip(".").split(".")
    return [".".join(labels[start:]) for start in range(len(labels))]

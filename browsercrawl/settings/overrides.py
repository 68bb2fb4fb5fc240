"""Settings that differ by domain."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache, reduce
from typing import Annotated

from pydantic import BeforeValidator

from browsercrawl.settings.base import Section
from browsercrawl.settings.scope import Host
from browsercrawl.util import urls

PER_DOMAIN_SETTINGS = (
    "max_hops",
    "include",
    "exclude",
    "rules",
    "sitemaps",
    "robots",
    "robots_embeds",
    "delay",
    "per_host",
    "render",
    "screenshot",
    "pdf",
    "insecure",
    "proxy",
    "links.*",
    "traps.*",
    "page.*",
    "pace.*",
    "network.*",
    "tiles.*",
    "limits.host_*",
    "limits.links_per_page",
)

_BROWSER_WIDE_SETTINGS = ("page.max_memory", "page.sandbox")
# Adding one exclusion must not remove the others. Only an empty list clears them.
CUMULATIVE_SETTINGS = ("exclude", "reject_prefixes")

Domain = Annotated[Host, BeforeValidator(lambda name: re.sub(r"^https?://|^\*\.|[./]$", "", str(name)))]


def is_per_domain(name: str) -> bool:
    return name not in _BROWSER_WIDE_SETTINGS and any(
        fnmatchcase(name, pattern) for pattern in PER_DOMAIN_SETTINGS
    )


def validate_override[S: Section](override: S) -> S:
    if invalid_names := [
        f"`{name}`" for name in sorted(_iterate_explicit_names(override)) if not is_per_domain(name)
    ]:
        raise ValueError(f"{' and '.join(invalid_names)} cannot differ by domain. Set it for the whole job")
    return override


def _iterate_explicit_names(section: Section, prefix: str = "") -> Iterator[str]:
    for name in section.model_fields_set:
        value = getattr(section, name)
        if isinstance(value, Section):
            yield from _iterate_explicit_names(value, f"{prefix}{name}.")
        else:
            yield prefix + name


def apply_override[S: Section](base: S, override: S) -> S:
    """A copy of `base` with the values that were explicitly set in `override`."""
    changes = {name: getattr(override, name) for name in override.model_fields_set}
    for name, value in changes.items():
        if isinstance(value, Section) and (group := getattr(base, name)) is not None:
            changes[name] = apply_override(group, value)
        elif name in CUMULATIVE_SETTINGS and value:
            changes[name] = [*value, *getattr(base, name)]
    return base.model_copy(update=changes)


class DomainOverrides[S: Section]:
    """Resolves the settings for a URL, and caches each combination of overrides."""

    def __init__(self, base: S, by_domain: Mapping[str, S]) -> None:
        self._base = base
        self._by_domain = by_domain
        self._for_host = lru_cache(maxsize=65_536)(self._resolve_host)
        self._for_domains = cache(self._apply_domains)

    def for_url(self, url: str) -> S:
        return self._for_host(urls.split_url(url).host)

    def _resolve_host(self, host: str) -> S:
        broadest_first = reversed(urls.list_parent_domains(host))
        return self._for_domains(tuple(name for name in broadest_first if name in self._by_domain))

    def _apply_domains(self, domains: tuple[str, ...]) -> S:
        return reduce(apply_override, (self._by_domain[name] for name in domains), self._base)

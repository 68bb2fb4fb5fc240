"""The SURT prefixes that seeds add to the scope."""

from collections import defaultdict
from functools import lru_cache

from browsercrawl.policy.discovery_path import DiscoveryPath, SeedOptions
from browsercrawl.policy.surt import PrefixSet, format_port_suffix, to_host_prefix
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls


def get_site_prefix(url: str) -> str:
    """The SURT prefix of the host of `url`, which is the same with or without `www` or https."""
    parts = urls.split_url(url)
    return f"{_get_prefix_without_www(parts.host)}{format_port_suffix(parts)})"


@lru_cache(maxsize=4096)
def _get_prefix_without_www(host: str) -> str:
    return to_host_prefix(host.removeprefix("www.") if host.count(".") > 1 else host)


def get_scope_key(url: str, settings: Settings) -> str:
    """The form of `url` that is matched against seed prefixes."""
    path = urls.split_url(url).path
    return get_site_prefix(url) + (path.lower() if settings.links.ignore_case else path)


def get_seed_prefix(seed: DiscoveryPath, settings: Settings) -> str:
    """The common prefix of the scope keys that `seed` brings into scope."""
    match seed.seed_options.scope or settings.scope:
        case "prefix":
            return get_scope_key(seed.url, settings).rpartition("/")[0] + "/"
        case "host":
            return get_site_prefix(seed.url)
        case "domain":
            return to_host_prefix(urls.get_registered_domain(urls.split_url(seed.url).host))
        case "any":
            return ""


class SeedPrefixes:
    """Seeds with equal `SeedOptions` share their prefixes, so links between them stay in scope."""

    def __init__(self) -> None:
        self._prefixes_by_options: defaultdict[SeedOptions, PrefixSet] = defaultdict(PrefixSet)

    @classmethod
    def from_seeds(cls, settings: Settings) -> SeedPrefixes:
        seed_prefixes = cls()
        for seed in map(DiscoveryPath.from_seed, settings.seeds):
            seed_prefixes.add_prefix(seed.seed_options, get_seed_prefix(seed, settings.for_url(seed.url)))
        return seed_prefixes

    @property
    def seed_options(self) -> list[SeedOptions]:
        return list(self._prefixes_by_options)

    def add_prefix(self, seed_options: SeedOptions, prefix: str) -> bool:
        """Returns False if `prefix` was already in scope."""
        return self._prefixes_by_options[seed_options].add(prefix)

    def contains_path(self, discovery_path: DiscoveryPath, settings: Settings) -> bool:
        prefixes = self._prefixes_by_options.get(discovery_path.seed_options)
        return prefixes is not None and prefixes.matches(get_scope_key(discovery_path.url, settings))

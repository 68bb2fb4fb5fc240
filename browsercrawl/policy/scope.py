"""Decides which URLs belong to a crawl."""

from collections.abc import Callable
from typing import NamedTuple

from browsercrawl.model import Candidate, Verdict
from browsercrawl.policy.canonicalization import create_canonicalizer
from browsercrawl.policy.conditions import compile_any_regex
from browsercrawl.policy.discovery_path import DiscoveryPath, PathDecision
from browsercrawl.policy.rules import ENCLOSURE, EXTRA_HOP, REDIRECTED, ScopeRules
from browsercrawl.policy.seed_prefixes import SeedPrefixes
from browsercrawl.settings.model import Settings


class _CompiledScope(NamedTuple):
    settings: Settings  # keeps the object alive, so that its id is not reused
    rules: ScopeRules
    canonicalize_url: Callable[[str], str]
    is_not_stored: Callable[[str], bool]
    is_not_followed: Callable[[str], bool]


class Scope:
    """Checks each URL with its domain's settings. `seed_prefixes` defaults to those of `settings.seeds`."""

    def __init__(self, settings: Settings, seed_prefixes: SeedPrefixes | None = None) -> None:
        self._settings = settings
        self._seed_prefixes = seed_prefixes or SeedPrefixes.from_seeds(settings)
        self._compiled: dict[int, _CompiledScope] = {}
        self._compile_scope(settings)  # fails early if a plug-in is missing

    def check_candidate(self, candidate: Candidate) -> Verdict:
        """Whether `candidate` may be fetched as a page."""
        path = DiscoveryPath(candidate.url, candidate.via, candidate.hop_path, candidate.hops_outside)
        return self.evaluate_path(candidate if isinstance(candidate, DiscoveryPath) else path).verdict

    def evaluate_path(self, path: DiscoveryPath) -> PathDecision:
        """Check `path`, and reset its `hops_outside` if it ends in the scope."""
        verdict = self._get_compiled_scope(path.url).rules.check_path(path)
        if (
            verdict.allowed
            and verdict is not EXTRA_HOP
            and verdict is not REDIRECTED
            and verdict is not ENCLOSURE
        ):
            path = path.reset_hops_outside()
        return PathDecision(path, verdict)

    def check_subresource(self, url: str) -> Verdict:
        """Whether `url` may be fetched as a subresource. Only exclusions apply."""
        return self._get_compiled_scope(url).rules.check_subresource(url)

    def should_store(self, url: str) -> bool:
        return not self._get_compiled_scope(url).is_not_stored(url)

    def should_follow_links(self, url: str) -> bool:
        return self._settings.follow_links and not self._get_compiled_scope(url).is_not_followed(url)

    def canonicalize_url(self, url: str) -> str:
        """Returns the same string for all URLs that count as one page."""
        return self._get_compiled_scope(url).canonicalize_url(url)

    def _get_compiled_scope(self, url: str) -> _CompiledScope:
        settings = self._settings.for_url(url)
        return self._compiled.get(id(settings)) or self._compile_scope(settings)

    def _compile_scope(self, settings: Settings) -> _CompiledScope:
        links = settings.links
        compiled = self._compiled[id(settings)] = _CompiledScope(
            settings,
            ScopeRules(settings, self._seed_prefixes),
            create_canonicalizer(links),
            compile_any_regex(links.do_not_store),
            compile_any_regex(links.do_not_follow),
        )
        return compiled

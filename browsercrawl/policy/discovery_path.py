"""Discovery paths from a seed to a URL, and the selection of those that the frontier must keep."""

from dataclasses import dataclass
from typing import NamedTuple

from browsercrawl.model import ActionEvidence, Candidate, Hop, Link, Verdict
from browsercrawl.policy.action_links import VETO_EVIDENCE
from browsercrawl.policy.surt import format_port_suffix
from browsercrawl.settings.scope import ScopeType, Seed
from browsercrawl.util import urls


class SeedOptions(NamedTuple):
    """A seed's scope and hop limit, inherited by the URLs found from it. None selects the job's setting."""

    scope: ScopeType | None = None
    max_hops: int | None = None


DEFAULT_SEED_OPTIONS = SeedOptions()


@dataclass(frozen=True, slots=True)
class DiscoveryPath(Candidate):
    seed_options: SeedOptions = DEFAULT_SEED_OPTIONS
    is_seed: bool = False
    """True for a seed and for its same-site redirect targets. Such a URL adds its prefix to the scope."""
    cookie_key: str = ""
    """Identifies the cookie state that the URL inherits from its referrer."""
    action: ActionEvidence | None = None
    """The evidence in the last link's element that the link is a command."""

    @classmethod
    def from_seed(cls, seed: Seed) -> DiscoveryPath:
        return cls(seed.url, seed_options=SeedOptions(seed.scope, seed.max_hops), is_seed=True)

    @property
    def redirect_count(self) -> int:
        """The length of the redirect chain that ends at this URL."""
        return len(self.hop_path) - len(self.hop_path.rstrip(Hop.REDIRECT))

    @property
    def is_listed_by_seed(self) -> bool:
        """An entry of a discovered sitemap has `hops_outside`, until the scope has accepted it."""
        return not self.hops_outside and self.hop_path.endswith(Hop.SITEMAP)

    def follow_link(self, link: Link) -> DiscoveryPath:
        """Extend the path by `link`, which counts in `hops_outside` until the scope has accepted it.

        An entry of a seed that is a sitemap or a feed does not count: see `is_listed_by_seed`.
        """
        is_redirect = link.hop is Hop.REDIRECT
        hops_outside = 0 if link.hop is Hop.SITEMAP else self.hops_outside + (not is_redirect)
        is_seed = is_redirect and self.is_seed and _is_same_site(self.url, link.url)
        return DiscoveryPath(
            link.url,
            self.url,
            self.hop_path + link.hop,
            hops_outside,
            self.seed_options,
            is_seed,
            self.cookie_key,
            link.action,
        )

    def reset_hops_outside(self) -> DiscoveryPath:
        """Returns a copy for a URL that is known to be in scope."""
        return DiscoveryPath(
            self.url,
            self.via,
            self.hop_path,
            0,
            self.seed_options,
            self.is_seed,
            self.cookie_key,
            self.action,
        )

    def dominates(self, other: DiscoveryPath) -> bool:
        """Whether every URL that is reachable by extending `other` is also reachable from this path."""
        return (
            self.seed_options == other.seed_options
            and self.hops <= other.hops
            and self.hops_outside <= other.hops_outside
            and self.redirect_count <= other.redirect_count
            and self.is_seed >= other.is_seed
        )


def _is_same_site(url: str, other_url: str) -> bool:
    parts, other = urls.split_url(url), urls.split_url(other_url)
    same_server = format_port_suffix(parts) == format_port_suffix(other) or parts.scheme != other.scheme
    return same_server and urls.get_registered_domain(parts.host) == urls.get_registered_domain(other.host)


class PathDecision(NamedTuple):
    """A discovery path with the scope's verdict on it."""

    path: DiscoveryPath
    verdict: Verdict

    @property
    def is_veto(self) -> bool:
        """Whether it excludes the URL regardless of the other links to it."""
        return not self.verdict.allowed and self.path.action in VETO_EVIDENCE

    @property
    def overrides_veto(self) -> bool:
        """True for a seed, and for a command that `network.allow_writes` has since allowed."""
        return self.verdict.allowed and (self.path.is_seed or self.path.action is not None)

    def supersedes(self, other: PathDecision) -> bool:
        """Whether `other` is redundant, even if the scope grows later."""
        if self.is_veto != other.is_veto:
            return not other.overrides_veto if self.is_veto else self.overrides_veto
        is_verdict_covered = self.verdict.allowed or self.verdict == other.verdict
        return is_verdict_covered and self.path.dominates(other.path)


def merge_decision(decisions: list[PathDecision], new_decision: PathDecision) -> list[PathDecision] | None:
    """Add `new_decision` and drop those that it supersedes. Returns None if it is redundant."""
    if any(decision.supersedes(new_decision) for decision in decisions):
        return None
    return [*(decision for decision in decisions if not new_decision.supersedes(decision)), new_decision]


def select_best_decision(decisions: list[PathDecision]) -> PathDecision:
    """The decision with the shortest path, preferring allowed ones."""
    return min(
        decisions,
        key=lambda decision: (not decision.verdict.allowed, decision.path.hops, decision.path.redirect_count),
    )

"""The ordered scope rules, compiled from a job's settings."""

import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property

from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.model import Hop, Verdict
from browsercrawl.policy.action_links import ACTION_VERDICTS, is_write_allowed
from browsercrawl.policy.action_urls import find_url_evidence
from browsercrawl.policy.conditions import PathPredicate, compile_any_regex, compile_condition
from browsercrawl.policy.discovery_path import DiscoveryPath
from browsercrawl.policy.seed_prefixes import SeedPrefixes
from browsercrawl.policy.surt import compile_surt_prefixes, format_port_suffix, to_surt
from browsercrawl.policy.traps import detect_trap
from browsercrawl.settings.model import Settings
from browsercrawl.settings.scope import Rule
from browsercrawl.util import urls
from browsercrawl.util.plugins import load_plugin

PLUGIN_GROUP = "browsercrawl.rules"

SEED = Verdict(True, "a seed")
IN_SCOPE = Verdict(True, "within the scope")
EXTRA_HOP = Verdict(True, "outside the scope, but within links.extra_hops")
REDIRECTED = Verdict(True, "outside the scope, but a redirect led there")
ENCLOSURE = Verdict(True, "outside the scope, but an enclosure of a feed within it")
NOT_EXCLUDED = Verdict(True, "nothing excludes it")
OUTSIDE = Verdict(False, "outside the scope")
NOT_INCLUDED = Verdict(False, "it matches no pattern of include")
NOT_FOLLOWING = Verdict(False, "this job follows no links")
LOGOUT = Verdict(False, "it looks like a logout link (links.logout)")
REJECTED_PREFIX = Verdict(False, "it is under one of reject_prefixes")

RuleFunction = Callable[[DiscoveryPath], Verdict | None]


class ScopeRules:
    """The rules for one domain's settings."""

    def __init__(self, settings: Settings, seed_prefixes: SeedPrefixes) -> None:
        self._settings = settings
        self._seed_prefixes = seed_prefixes
        self._current_year = datetime.now(UTC).year
        self._max_hops = settings.max_hops
        self._accepted_prefixes = compile_surt_prefixes(settings.accept_prefixes)
        self._rejected_prefixes = compile_surt_prefixes(settings.reject_prefixes)
        self._is_included = compile_any_regex(settings.include)
        self._is_logout = compile_any_regex(settings.links.logout)
        self._exclusions = [(pattern, compile_any_regex([pattern])) for pattern in settings.exclude]
        self._reversed_rules = [
            _compile_rule(number, rule, self._is_in_seed_scope)
            for number, rule in enumerate(settings.rules, 1)
        ][::-1]

    def check_path(self, path: DiscoveryPath) -> Verdict:
        """The last matching rule decides. An accepted path must still pass the exclusions and limits."""
        if not path.hop_path:
            return self._check_exclusions(path.url) or SEED
        verdict = self._apply_rules(path)
        if not verdict.allowed:
            return verdict
        url = path.url
        return (
            self._check_exclusions(url)
            or self._check_logout(url)
            or self._check_action(path)
            or self._check_limits(path)
            or verdict
        )

    def check_subresource(self, url: str) -> Verdict:
        return self._check_exclusions(url) or self._check_logout(url) or NOT_EXCLUDED

    def _apply_rules(self, path: DiscoveryPath) -> Verdict:
        for rule in self._reversed_rules:
            if verdict := rule(path):
                return verdict
        is_inside = self._is_in_seed_scope(path) or (
            path.is_listed_by_seed and _get_site(path.url) in self._seed_sites
        )
        if is_inside and (not self._settings.include or self._is_included(path.url)):
            return IN_SCOPE
        if path.redirect_count:
            return REDIRECTED
        if path.hop_path.endswith(Hop.ENCLOSURE) and path.hops_outside == 1 and not self._settings.include:
            return ENCLOSURE
        if path.hop_path.endswith(Hop.LINK) and 0 < path.hops_outside <= self._settings.links.extra_hops:
            return EXTRA_HOP
        return NOT_INCLUDED if is_inside else OUTSIDE

    @cached_property
    def _seed_sites(self) -> set[tuple[str, str]]:
        return {_get_site(seed.url) for seed in self._settings.seeds}

    def _is_in_seed_scope(self, path: DiscoveryPath) -> bool:
        return self._seed_prefixes.contains_path(path, self._settings) or (
            bool(self._settings.accept_prefixes) and self._accepted_prefixes.matches(to_surt(path.url))
        )

    def _check_exclusions(self, url: str) -> Verdict | None:
        for pattern, matches in self._exclusions:
            if matches(url):
                return Verdict(False, f"it matches the exclude pattern {pattern}")
        if self._settings.reject_prefixes and self._rejected_prefixes.matches(to_surt(url)):
            return REJECTED_PREFIX
        return None

    def _check_logout(self, url: str) -> Verdict | None:
        return LOGOUT if self._settings.logged_in and self._is_logout(url) else None

    def _check_action(self, path: DiscoveryPath) -> Verdict | None:
        is_strict = self._settings.logged_in and not path.is_seed  # a seed may redirect to any handler
        evidence = path.action or find_url_evidence(path.url, logged_in=is_strict, referrer=path.via)
        if evidence is None or is_write_allowed(path.url, self._settings):
            return None
        return ACTION_VERDICTS[evidence]

    def _check_limits(self, path: DiscoveryPath) -> Verdict | None:
        if not self._settings.follow_links and path.hops:
            return NOT_FOLLOWING
        max_hops = self._max_hops if path.seed_options.max_hops is None else path.seed_options.max_hops
        if max_hops is not None and path.hops > max_hops:
            return Verdict(False, f"beyond the hop limit of {max_hops} (max_hops)")
        reason = detect_trap(path, self._settings.traps, self._current_year)
        return Verdict(False, reason) if reason else None


def _get_site(url: str) -> tuple[str, str]:
    parts = urls.split_url(url)
    return urls.get_registered_domain(parts.host), format_port_suffix(parts)


def _compile_rule(number: int, rule: Rule, in_seed_scope: PathPredicate) -> RuleFunction:
    if rule.plugin is not None:
        return _load_plugin_rule(f"rule {number} ({rule.name or rule.plugin})", rule.plugin, rule.options)
    condition = rule.accept or rule.reject
    assert condition is not None
    name = rule.name or json.dumps(condition.model_dump(exclude_none=True), ensure_ascii=False)[:120]
    accepts = rule.accept is not None
    verdict = Verdict(accepts, f"rule {number} {'accepts' if accepts else 'rejects'} it: {name}")
    matches = compile_condition(condition, in_seed_scope)
    return lambda path: verdict if matches(path) else None


def _load_plugin_rule(label: str, name: str, options: Mapping[str, object]) -> RuleFunction:
    create_rule = load_plugin(PLUGIN_GROUP, name, label)
    try:
        plugin_rule = create_rule(**options)
    except Exception as error:
        raise UsageError(f"{label}: the plug-in could not start: {error}. Check its `options`.") from error

    def apply_rule(path: DiscoveryPath) -> Verdict | None:
        try:
            verdict = plugin_rule(path)
            return None if verdict is None else Verdict(verdict.allowed, f"{label}: {verdict.reason}")
        except Exception as error:
            raise BrowsercrawlError(
                f"{label}: the plug-in failed on {path.url}: {error!r}. Fix it, then resume the crawl."
            ) from error

    return apply_rule

"""Compiles the conditions of a job's rules into predicates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from browsercrawl.policy.discovery_path import DiscoveryPath
from browsercrawl.policy.surt import PrefixSet, compile_surt_prefixes, to_host_prefix, to_surt
from browsercrawl.policy.traps import count_repetitions, get_directory_segments
from browsercrawl.settings.base import compile_regex
from browsercrawl.settings.scope import Condition
from browsercrawl.util import urls

PathPredicate = Callable[[DiscoveryPath], bool]


def compile_any_regex(patterns: Sequence[str]) -> Callable[[str], bool]:
    searches = [compile_regex(pattern).search for pattern in patterns]
    return lambda text: any(search(text) for search in searches)


def compile_condition(condition: Condition, in_seed_scope: PathPredicate) -> PathPredicate:
    predicates = [*_build_url_predicates(condition), *_build_path_predicates(condition, in_seed_scope)]
    return (
        predicates[0]
        if len(predicates) == 1
        else lambda path: all(predicate(path) for predicate in predicates)
    )


def _build_url_predicates(condition: Condition) -> Iterator[PathPredicate]:
    if condition.surt is not None:
        prefixes = compile_surt_prefixes(condition.surt)
        yield lambda path: prefixes.matches(to_surt(path.url))
    if condition.host is not None:
        hosts = set(condition.host)
        yield lambda path: urls.split_url(path.url).host in hosts
    if condition.domain is not None:
        domains = PrefixSet(map(to_host_prefix, condition.domain))
        yield lambda path: domains.matches(to_host_prefix(urls.split_url(path.url).host))
    if condition.regex is not None:
        matches = compile_any_regex(condition.regex)
        yield lambda path: matches(path.url)
    if (depth := condition.path_depth_over) is not None:
        yield lambda path: urls.split_url(path.url).path.count("/") > depth
    if (max_repetitions := condition.repetitions_over) is not None:
        yield (
            lambda path: (
                count_repetitions(get_directory_segments(urls.split_url(path.url).path)) > max_repetitions
            )
        )


def _build_path_predicates(condition: Condition, in_seed_scope: PathPredicate) -> Iterator[PathPredicate]:
    if condition.in_seed_scope is not None:
        yield lambda path: in_seed_scope(path) == condition.in_seed_scope
    if (hops := condition.hops_over) is not None:
        yield lambda path: path.hops > hops
    if condition.hop_path is not None:
        matches = compile_any_regex([condition.hop_path])
        yield lambda path: matches(path.hop_path)
    if condition.via is not None:
        matches_referrer = compile_condition(condition.via, in_seed_scope)
        yield (
            lambda path: (
                path.via is not None
                and matches_referrer(replace(path, url=path.via, via=None, hop_path=path.hop_path[:-1]))
            )
        )
    if condition.any is not None:
        choices = [compile_condition(choice, in_seed_scope) for choice in condition.any]
        yield lambda path: any(predicate(path) for predicate in choices)
    for subcondition in condition.all or ():
        yield compile_condition(subcondition, in_seed_scope)
    if condition.not_ is not None:
        negated_predicate = compile_condition(condition.not_, in_seed_scope)
        yield lambda path: not negated_predicate(path)

"""Converts the scope's decide rules to equivalent plain settings if possible, and to `rules` otherwise."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from browsercrawl.heritrix.beans import Bean, HeritrixConfig
from browsercrawl.heritrix.decide_rules import (
    IN_SEED_SCOPE,
    REDIRECT,
    SURT_RULES,
    Condition,
    RuleConverter,
    UntranslatableError,
    describe_loss,
    get_decision,
    get_rule_type,
    is_inverted,
)
from browsercrawl.heritrix.job_builder import ConversionStatus, JobBuilder
from browsercrawl.heritrix.seeds import SeedList
from browsercrawl.settings.base import compile_regex
from browsercrawl.settings.scope import ScopeType

NO_HOP_LIMIT = 1_000_000
MAX_RULES = 10_000

_LIMITS = {
    "hops_over": "max_hops",
    "repetitions_over": "traps.repetitions",
    "path_depth_over": "traps.path_depth",
}


class ConvertedRule(NamedTuple):
    decision: str
    condition: Condition
    rule: Bean

    @property
    def accepts_redirects(self) -> bool:
        return self.decision == "accept" and self.condition == REDIRECT


def convert_scope(configuration: HeritrixConfig, job: JobBuilder, seeds: SeedList) -> RuleConverter:
    """Returns the converter, so that processor rules are converted with the same seed scope."""
    scope = configuration.by_id.get("scope")
    rules = list_enabled_rules(scope, job) if scope else []
    rule_converter = RuleConverter(configuration, job, seeds, _get_seed_scope_type(rules))
    job.set_value("scope", rule_converter.scope)
    if scope:
        _RuleSequenceConverter(list(convert_rules(rules, rule_converter, job)), job, seeds).convert_sequence()
        decisions = {get_decision(rule) for rule in rules if get_rule_type(rule) in SURT_RULES}
        for sign, verdict in (("+", "accept"), ("-", "reject")):
            if seeds.directives[sign] and verdict not in decisions:
                job.add_note(
                    ConversionStatus.UNUSED, f"The seed list's {sign} lines: no SURT rule {verdict}s."
                )
    else:
        job.add_note(ConversionStatus.DIFFERENT, "The job has no `scope` bean, so the default scope applies.")
        job.extend_list("accept_prefixes", seeds.directives["+"])
        job.extend_list("reject_prefixes", seeds.directives["-"])
    return rule_converter


def list_enabled_rules(sequence: Bean, job: JobBuilder) -> list[Bean]:
    """Nested sequences are flattened, since the last matching rule decides at every level."""
    rules: list[Bean] = []
    pending = [sequence]
    for _ in range(MAX_RULES):
        if not pending:
            return rules
        rule = pending.pop()
        if not rule.get_boolean("enabled", True):
            job.add_note(ConversionStatus.UNUSED, "it is disabled.", rule)
            rule.mark_reported()
        elif rule.class_name.endswith("DecideRuleSequence"):
            pending += reversed(rule.get_beans("rules"))
        else:
            rules.append(rule)
    job.add_note(ConversionStatus.DROPPED, f"it contains itself, or more than {MAX_RULES:,} rules.", sequence)
    return []


def _get_seed_scope_type(rules: list[Bean]) -> ScopeType:
    """The widest scope type among the accepting seed-based rules, or else among all of them."""
    on_seeds = [
        rule
        for rule in rules
        if get_rule_type(rule) in SURT_RULES and rule.get_boolean("seedsAsSurtPrefixes", True)
    ]
    accepting = [rule for rule in on_seeds if get_decision(rule) == "accept" and not is_inverted(rule)]
    scope_types = [SURT_RULES[get_rule_type(rule)] for rule in accepting or on_seeds]
    return max(scope_types, key=list(SURT_RULES.values()).index, default="prefix")


def convert_rules(
    rules: list[Bean], rule_converter: RuleConverter, job: JobBuilder
) -> Iterator[ConvertedRule]:
    for rule in rules:
        if (verdict := get_decision(rule)) not in ("accept", "reject"):
            job.add_note(ConversionStatus.DROPPED, "its decision is neither ACCEPT nor REJECT.", rule)
            rule.mark_reported()
            continue
        try:
            condition = rule_converter.convert_rule(rule)
        except UntranslatableError as error:
            job.add_note(ConversionStatus.DROPPED, f"{error}, so {describe_loss(rule)}", rule)
            rule.mark_reported()
            continue
        if condition is not None and job.validate_value("rules", [{verdict: condition}], rule):
            yield ConvertedRule(verdict, condition, rule)


class _RuleSequenceConverter:
    def __init__(self, converted_rules: list[ConvertedRule], job: JobBuilder, seeds: SeedList) -> None:
        # Rules before the last match-all rule have no effect.
        start = max(
            (index for index, converted_rule in enumerate(converted_rules) if not converted_rule.condition),
            default=-1,
        )
        self._accepts_all = start >= 0 and converted_rules[start].decision == "accept"
        self._rules = converted_rules[start + 1 :]
        self._job = job
        self._seeds = seeds

    def convert_sequence(self) -> None:
        self._job.set_value("max_hops", NO_HOP_LIMIT)
        follows_redirects = any(converted_rule.accepts_redirects for converted_rule in self._rules)
        converted_rules = [
            converted_rule
            for index, converted_rule in enumerate(self._rules)
            if not self._try_convert_to_setting(converted_rule, index)
        ]
        rules: list[dict[str, Condition | str]] = []
        if converted_rules and self._try_convert_seed_scope(converted_rules[0], converted_rules[1:]):
            del converted_rules[0]
            if not follows_redirects:
                rules.append({"reject": {"hop_path": "[LM]R+$", "in_seed_scope": False}})
            elif converted_rules and converted_rules[0].accepts_redirects:
                del converted_rules[0]  # as every job does
        elif self._accepts_all:
            rules.append({"accept": {}})
        else:
            rules += [{"reject": {}}, {"accept": {"hop_path": "^R+$"}, "name": "a seed's redirect"}]
        rules += [
            {converted_rule.decision: converted_rule.condition, "name": converted_rule.rule.name}
            for converted_rule in converted_rules
        ]
        self._job.extend_list("rules", rules)
        for converted_rule in converted_rules:
            if "hop_path" in converted_rule.condition and converted_rule.condition != REDIRECT:
                self._job.add_note(
                    ConversionStatus.DIFFERENT,
                    "hop paths contain only L, R and M here.",
                    converted_rule.rule,
                )
            elif converted_rule.decision == "reject" and converted_rule.condition.keys() & {
                "regex",
                "surt",
                "any",
                "all",
            }:
                self._job.add_note(
                    ConversionStatus.DIFFERENT,
                    "it rejects pages, but not their subresources.",
                    converted_rule.rule,
                )

    def _try_convert_seed_scope(self, converted_rule: ConvertedRule, later: list[ConvertedRule]) -> bool:
        """Whether the first rule equals `scope`. If so, its other prefixes become `accept_prefixes`."""
        if converted_rule.decision != ("reject" if self._accepts_all else "accept"):
            return False
        inside = converted_rule.condition.get("not", {}) if self._accepts_all else converted_rule.condition
        match inside.get("any", [inside]):
            case [only]:
                return bool(only == IN_SEED_SCOPE)
            case [first, {"surt": prefixes}] if first == IN_SEED_SCOPE:
                if "in_seed_scope" in json.dumps([converted_rule.condition for converted_rule in later]):
                    return False  # accept_prefixes would change what those mean
                self._job.extend_list("accept_prefixes", prefixes)
                return True
        return False

    def _try_convert_to_setting(self, converted_rule: ConvertedRule, index: int) -> bool:
        """Convert a rejection that no later rule can override to a limit or an exclusion."""
        if converted_rule.decision != "reject" or len(converted_rule.condition) != 1:
            return False
        ((condition_key, value),) = converted_rule.condition.items()
        later = (other.condition for other in self._rules[index + 1 :] if other.decision == "accept")
        if condition_key in _LIMITS and all(condition == REDIRECT for condition in later):
            earlier: int = self._job.values.get(_LIMITS[condition_key], NO_HOP_LIMIT)
            self._job.set_value(_LIMITS[condition_key], min(value, earlier), converted_rule.rule)
            return True
        if condition_key not in ("regex", "surt") or next(later, None) is not None:
            return False
        if condition_key == "surt":
            self._job.extend_list("reject_prefixes", value)
            return True
        patterns = [compile_regex(pattern) for pattern in value]
        if any(pattern.search(url) for pattern in patterns for url in self._seeds.urls):
            return False  # `exclude` would stop that seed, and Heritrix's scope does not
        if any(
            pattern.search(f"https://a/b.{extension}") for pattern in patterns for extension in ("js", "css")
        ):
            effect = (
                "pages will render without the scripts or styles that it excludes. Remove those patterns."
            )
            self._job.add_note(ConversionStatus.DIFFERENT, effect, converted_rule.rule)
        self._job.extend_list("exclude", value)
        return True

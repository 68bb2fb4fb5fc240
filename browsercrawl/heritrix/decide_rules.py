"""Converts each of Heritrix's decide rules to a `rules` condition."""

from typing import Any

from browsercrawl.heritrix import java_regex
from browsercrawl.heritrix.beans import Bean, HeritrixConfig
from browsercrawl.heritrix.job_builder import ConversionStatus, JobBuilder
from browsercrawl.heritrix.seeds import SeedList, derive_prefix, read_list_entries
from browsercrawl.settings.scope import ScopeType
from browsercrawl.util import urls

Condition = dict[str, Any]

IN_SEED_SCOPE: Condition = {"in_seed_scope": True}
REDIRECT: Condition = {"hop_path": "R$"}
SURT_RULES: dict[str, ScopeType] = {"SurtPrefixed": "prefix", "OnHosts": "host", "OnDomains": "domain"}

_FILE_EXTENSIONS = {
    "IMAGES": "bmp|gif|jpe?g|png|svg|tiff?",
    "AUDIO": "aac|aiff?|m3u|m4a|midi?|mp2|mp3|mp4|mpa|ogg|ra|ram|wav|wma",
    "VIDEO": "asf|asx|avi|flv|mov|mp4|mpeg|mpg|qt|ram|rm|smil|wmv",
    "MISC": "doc|pdf|ppt|swf",
}
_FILE_EXTENSIONS["ALL"] = "|".join(_FILE_EXTENSIONS.values())
_LIMIT_RULES = {
    "TooManyHops": ("hops_over", "maxHops", 20),
    "PathologicalPath": ("repetitions_over", "maxRepetitions", 2),
    "TooManyPathSegments": ("path_depth_over", "maxPathDepth", 20),
}


class UntranslatableError(Exception):
    """The message says why a rule cannot be converted."""


def get_rule_type(rule: Bean) -> str:
    """The rule's class name without the `DecideRule` suffix and the `Not` prefix."""
    name = rule.class_name.removesuffix("DecideRule").removeprefix("Not")
    is_subclass = rule.is_third_party and name.endswith("SurtPrefixed") and "Via" not in name
    return "SurtPrefixed" if is_subclass else name


def is_inverted(rule: Bean) -> bool:
    return rule.class_name.startswith("Not")


def get_decision(rule: Bean) -> str:
    rejects = get_rule_type(rule) in (*_LIMIT_RULES, "Reject")
    return rule.get_text("decision", "reject" if rejects else "accept").lower()


def describe_loss(rule: Bean) -> str:
    """The effect of not converting `rule`. Both of a Preselector's patterns only restrict."""
    is_accepting = get_decision(rule) == "accept" and rule.class_name != "Preselector"
    return f"the crawl may capture {'less' if is_accepting else 'more'} than Heritrix's did."


def combine_with_or(conditions: list[Condition]) -> Condition | None:
    return {"any": conditions} if len(conditions) > 1 else next(iter(conditions), None)


class RuleConverter:
    """`seed_scope_type` is the type of the seed-based rule that the `scope` setting replaces."""

    def __init__(
        self, configuration: HeritrixConfig, job: JobBuilder, seeds: SeedList, seed_scope_type: ScopeType
    ) -> None:
        self._configuration = configuration
        self._job = job
        self._seeds = seeds
        self._seed_scope_type = seed_scope_type
        # Our `domain` is the registered domain, which is too wide for a seed on a subdomain.
        hosts = {urls.split_url(url).host.removeprefix("www.") for url in seeds.urls}
        is_too_wide = seed_scope_type == "domain" and any(
            urls.get_registered_domain(host) != host for host in hosts
        )
        self.scope: ScopeType = "host" if is_too_wide else seed_scope_type

    def convert_rule(self, rule: Bean) -> Condition | None:
        """None if it matches nothing. Raises UntranslatableError."""
        condition = self._convert_positive_rule(rule)
        if not is_inverted(rule):
            return condition
        return {} if condition is None else {"not": condition}

    def convert_regexes(
        self, patterns: list[str], bean: Bean, *, condition_key: str = "regex"
    ) -> list[Condition]:
        """A condition for each pattern that RE2 supports. The others get a note."""
        conditions = []
        for pattern in patterns:
            try:
                required, forbidden, is_exact = java_regex.translate_java_regex(pattern)
            except ValueError as error:
                effect = f"Rewrite it, or {describe_loss(bean)}"
                self._job.add_note(
                    ConversionStatus.DROPPED, f"RE2 does not support `{pattern}`: {error}. {effect}", bean
                )
                continue
            if not is_exact:
                self._job.add_note(
                    ConversionStatus.DIFFERENT, f"`{pattern}` has no exact form in RE2. Check it.", bean
                )
            parts: list[Condition] = [{condition_key: regex} for regex in required]
            parts += [{"not": {condition_key: regex}} for regex in forbidden]
            conditions.append({"all": parts} if len(parts) > 1 else parts[0])
        return conditions

    def _convert_positive_rule(self, rule: Bean) -> Condition | None:
        match get_rule_type(rule):
            case "Accept" | "Reject":
                return {}
            case name if name in SURT_RULES:
                return self._convert_surt_rule(rule, SURT_RULES[name])
            case name if name in _LIMIT_RULES:
                condition_key, limit, default = _LIMIT_RULES[name]
                if not (number := rule.get_text(limit, str(default))).isdecimal():
                    raise UntranslatableError(f"its {limit} is not a whole number")
                return {condition_key: int(number)}
            case "MatchesRegex" | "MatchesListRegex" | "MatchesFilePattern" | "HopsPathMatchesRegex":
                return self._convert_regex_rule(rule)
            case "Transclusion":
                rule.get_property("maxSpeculativeHops")
                return REDIRECT if rule.get_text("maxTransHops") != "0" else None
            case "ViaSurtPrefixed":
                prefixes = [derive_prefix(text, "prefix") for text in rule.get_texts("surtPrefixes")]
                return {"via": {"surt": prefixes}} if prefixes else None
            case "HasVia":
                return {"hop_path": "."}
            case "SeedAccept":
                return {"hop_path": "^R*$"}
            case "PrerequisiteAccept" | "SchemeNotInSet":
                return None  # robots.txt needs no rule, and only http and https are ever queued
            case _:
                raise UntranslatableError(f"{rule.java_class} has no equivalent")

    def _convert_regex_rule(self, rule: Bean) -> Condition | None:
        patterns = rule.get_texts("regex") + rule.get_texts("regexList")
        if get_rule_type(rule) == "MatchesFilePattern":
            extensions = _FILE_EXTENSIONS.get(
                rule.get_text("usePreset", "ALL").upper().replace("MISCELLANEOUS", "MISC")
            )
            patterns = [rf"(?i).*\.({extensions})"] if extensions else patterns
        condition_key = "hop_path" if get_rule_type(rule) == "HopsPathMatchesRegex" else "regex"
        conditions = self.convert_regexes(patterns, rule, condition_key=condition_key)
        needs_all = not rule.get_boolean("listLogicalOr", True)
        if len(conditions) < len(patterns) and (needs_all or is_inverted(rule)):
            raise UntranslatableError("it would mean something else without one of its patterns")
        if needs_all and len(conditions) > 1:
            return {"all": conditions}
        plain = [condition["regex"] for condition in conditions if "regex" in condition]
        others = [condition for condition in conditions if "regex" not in condition]
        return combine_with_or([{"regex": plain}, *others] if plain else others)

    def _convert_surt_rule(self, rule: Bean, scope_type: ScopeType) -> Condition | None:
        rule.get_property("surtsDumpFile")
        prefixes = [
            derive_prefix(entry, scope_type)
            for name in ("surtsSource", "surtsSourceFile")
            for entry in read_list_entries(self._configuration, self._job, rule, name)
            if not entry.startswith("-")
        ]
        directives = self._seeds.directives["+" if get_decision(rule) == "accept" else "-"]
        prefixes += [derive_prefix(directive, "prefix") for directive in directives]
        parts = []
        if rule.get_boolean("seedsAsSurtPrefixes", True):
            if scope_type == self._seed_scope_type or not self._seeds.urls:
                parts.append(IN_SEED_SCOPE)
            if scope_type != self.scope:
                prefixes += [derive_prefix(url, scope_type) for url in self._seeds.urls]
            if not self._seeds.urls and (scope_type == "domain" or scope_type != self.scope):
                difference = (
                    f"the job has no seeds, so this becomes `scope: {self.scope}`, which may be wider."
                )
                self._job.add_note(ConversionStatus.DIFFERENT, difference, rule)
        if prefixes:
            parts.append({"surt": list(dict.fromkeys(prefixes))})
        condition = combine_with_or(parts)
        return (
            {"any": [condition, {"via": condition}]}
            if rule.get_boolean("alsoCheckVia", False) and parts
            else condition
        )

"""Converts sheets, Heritrix's per-prefix property overlays, to per-domain `overrides`."""

import re
from typing import Any

from browsercrawl.heritrix.beans import Bean, HeritrixConfig, parse_boolean
from browsercrawl.heritrix.decide_rules import get_decision, get_rule_type
from browsercrawl.heritrix.job_builder import ConversionStatus, JobBuilder
from browsercrawl.heritrix.properties import (
    compute_delay,
    convert_property,
    find_property_mappings,
    merge_limits,
)
from browsercrawl.heritrix.scope import NO_HOP_LIMIT, list_enabled_rules
from browsercrawl.settings.overrides import is_per_domain

_DOMAIN_PREFIX = re.compile(
    r"http://\((?:(?P<labels>(?:[a-z0-9_-]+,)+)|(?P<address>\d+(?:\.\d+){3}))(?P<closed>\)/?)?"
)
_BLOCKING = {"Preselector": "blockAll", "DispositionProcessor": "forceRetire"}
_IS_BLOCKED = "is_blocked"


def convert_sheets(configuration: HeritrixConfig, job: JobBuilder) -> None:
    sheets = _SheetConverter(configuration, job)
    overrides: dict[str, dict[str, Any]] = {}
    for association in configuration.find_beans("SurtPrefixesSheetAssociation"):
        values = sheets.convert_association(association)
        prefixes = [
            prefix
            for prefix in association.get_texts("surtPrefixes")
            if _validate_surt_prefix(prefix, association, job)
        ]
        if values.pop(_IS_BLOCKED, False):
            job.extend_list("reject_prefixes", prefixes)
        elif values:
            for domain in filter(
                None, (_convert_prefix_to_domain(prefix, association, job) for prefix in prefixes)
            ):
                overrides.setdefault(domain, {}).update(values)
    if overrides:
        job.values["overrides"] = overrides

    # Heritrix applies robots.txt to embeds too, unless a sheet exempts them.
    robots_embeds = job.values.get("robots") != "ignore"
    for association in configuration.find_beans("DecideRuledSheetAssociation"):
        if sheets.convert_association(association) == {"robots": "ignore"} and _selects_embeds(
            association, job
        ):
            robots_embeds = False
        else:
            names = ", ".join(association.get_texts("targetSheetNames"))
            job.add_note(
                ConversionStatus.DROPPED,
                f"it applies {names} by rule, and overrides are per domain.",
                association,
            )
        association.mark_reported()
    job.set_value("robots_embeds", robots_embeds)

    for sheet in configuration.find_beans("Sheet"):
        if not sheet.is_handled:
            job.add_note(ConversionStatus.UNUSED, "no association names this sheet.", sheet)
        sheet.mark_reported()


class _SheetConverter:
    def __init__(self, configuration: HeritrixConfig, job: JobBuilder) -> None:
        self._by_id = configuration.by_id
        self._mappings_by_bean = find_property_mappings(configuration)
        self._job = job
        self._values: dict[str, dict[str, Any]] = {}

    def convert_association(self, association: Bean) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name in association.get_texts("targetSheetNames"):
            if name not in self._by_id:
                self._job.add_note(ConversionStatus.DROPPED, f"there is no sheet `{name}`.", association)
                continue
            if name not in self._values:
                self._values[name] = self._convert_sheet(self._by_id[name])
            values |= self._values[name]
        return values

    def _convert_sheet(self, sheet: Bean) -> dict[str, Any]:
        entries = sheet.get_property("map")
        values: dict[str, Any] = {}
        for key, text in entries.items() if isinstance(entries, dict) else ():
            bean_id, _, name = key.partition(".")
            entry_values = self._convert_entry(self._by_id.get(bean_id), name, str(text).strip())
            if not entry_values:
                self._job.add_note(ConversionStatus.DROPPED, f"{key} has no per-domain equivalent.", sheet)
            values = merge_limits(values, entry_values)
        if values.keys() & {"delay", "pace.max_delay"}:
            values["delay"] = compute_delay(self._job.values | values)
        return values

    def _convert_entry(self, bean: Bean | None, name: str, text: str) -> dict[str, Any]:
        if bean is None:
            return {}
        if any(
            bean.class_name.endswith(class_suffix) and name == flag
            for class_suffix, flag in _BLOCKING.items()
        ):
            return {_IS_BLOCKED: parse_boolean(text)}
        if get_rule_type(bean) == "TooManyHops" and name == "enabled" and not parse_boolean(text):
            return {"max_hops": NO_HOP_LIMIT}
        if get_rule_type(bean) == "TooManyHops" and name == "maxHops" and text.isdecimal():
            return {"max_hops": min(int(text), NO_HOP_LIMIT)}
        values: dict[str, Any] = {}
        for mapping in self._mappings_by_bean.get(bean, []):
            if mapping.name == name and is_per_domain(mapping.setting):
                values |= convert_property(mapping, text, bean, self._job)
        return values


def _validate_surt_prefix(prefix: str, association: Bean, job: JobBuilder) -> bool:
    if not prefix.startswith("http://("):
        job.add_note(
            ConversionStatus.UNUSED,
            f"`{prefix}` matches nothing, since it does not begin with http://(",
            association,
        )
    return prefix.startswith("http://(")


def _convert_prefix_to_domain(prefix: str, association: Bean, job: JobBuilder) -> str | None:
    match = _DOMAIN_PREFIX.fullmatch(prefix)
    domain = match and (match["address"] or ".".join(reversed(match["labels"].split(",")[:-1])))
    if not match or not domain:
        job.add_note(
            ConversionStatus.DROPPED,
            f"`{prefix}` is not a whole domain, and overrides are per domain.",
            association,
        )
        return None
    if match["closed"] and match["labels"]:
        job.add_note(
            ConversionStatus.DIFFERENT,
            f"the override for {domain} applies to its subdomains too.",
            association,
        )
    return domain if job.validate_value("overrides", {domain: {}}, association) else None


def _selects_embeds(association: Bean, job: JobBuilder) -> bool:
    rules = [
        rule for sequence in association.get_beans("rules") for rule in list_enabled_rules(sequence, job)
    ]
    accepting = [rule for rule in rules if get_decision(rule) == "accept"]
    return bool(accepting) and all(
        get_rule_type(rule) == "HopsPathMatchesRegex" and "E" in rule.get_text("regex") for rule in accepting
    )

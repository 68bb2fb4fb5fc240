"""Reads Heritrix 1's order.xml as the equivalent Heritrix 3 beans."""

import re
from pathlib import Path
from typing import Any

from browsercrawl.errors import UsageError
from browsercrawl.heritrix.beans import Bean, HeritrixConfig, find_reachable_beans
from browsercrawl.heritrix.job_builder import ConversionStatus, JobBuilder
from browsercrawl.heritrix.xml_reader import Element, get_local_name
from browsercrawl.settings.files import check_file_access

_PROPERTIES = {
    "max-document-download": "maxDocumentsDownload",
    "max-time-sec": "maxTimeSeconds",
    "max-per-host-bandwidth-usage-KB-sec": "maxPerHostBandwidthUsageKbSec",
    "respect-crawl-delay-up-to-secs": "respectCrawlDelayUpToSeconds",
    "sotimeout-ms": "soTimeoutMs",
    "fetch-bandwidth": "maxFetchKBSec",
    "trust-level": "sslTrustLevel",
    "load-cookies-from-file": "cookiesLoadFile",
    "max-size-bytes": "maxFileSizeBytes",
    "regexp": "regex",
    "regexp-list": "regexList",
    "block-by-regexp": "blockByRegex",
    "allow-by-regexp": "allowByRegex",
    "use-preset-pattern": "usePreset",
    "credential-domain": "domain",
    "user-agent": "userAgentTemplate",
    "from": "operatorFrom",
}
_CLASSES = {"Rfc2617Credential": "HttpAuthenticationCredential"}
# Controller and frontier properties that Heritrix 3 moved to other beans.
_MOVED_PROPERTIES = {
    "CrawlLimitEnforcer": ("maxBytesDownload", "maxDocumentsDownload", "maxTimeSeconds"),
    "DispositionProcessor": (
        "delayFactor",
        "minDelayMs",
        "maxDelayMs",
        "respectCrawlDelayUpToSeconds",
        "maxPerHostBandwidthUsageKbSec",
    ),
    "CookieStore": ("cookiesLoadFile",),
}
# The scopes from before there were decide rules.
_CLASSIC_SCOPES = {
    "BroadScope": "AcceptDecideRule",
    "DomainScope": "OnDomainsDecideRule",
    "HostScope": "OnHostsDecideRule",
    "PathScope": "SurtPrefixedDecideRule",
    "SurtPrefixScope": "SurtPrefixedDecideRule",
}
_FILTERS = {
    "URIRegExpFilter": "MatchesRegexDecideRule",
    "URIListRegExpFilter": "MatchesListRegexDecideRule",
    "PathologicalPathFilter": "PathologicalPathDecideRule",
    "PathDepthFilter": "TooManyPathSegmentsDecideRule",
}


def read_order_xml(root: Element, path: Path, job: JobBuilder) -> HeritrixConfig:
    if (element := root.find("{*}controller")) is None:
        raise UsageError(f"{path} has no <controller>, so it is not a complete order.xml.")
    controller = Bean("CrawlController", "controller", f"{path.name}:{element.sourceline}")
    controller.properties = _parse_properties(element, path)
    parts = find_reachable_beans([controller])

    metadata = _extract_bean(controller, "CrawlMetadata")
    metadata.properties = {
        get_local_name(item): item.text for item in root.iterfind("{*}meta/*") if item.text
    }
    for name, value in (controller.properties.pop("httpHeaders", None) or {}).items():
        metadata.properties[_PROPERTIES.get(name, name)] = value
    if contact := re.search(r"\+(https?://[^\s)]+)", str(metadata.properties.get("userAgentTemplate"))):
        metadata.properties["operatorContactUrl"] = contact[1]

    beans = [controller, metadata]
    for class_name, names in _MOVED_PROPERTIES.items():
        beans += [_extract_bean(part, class_name, *names) for part in parts if part.properties.keys() & names]
    rules = controller.properties.pop("uriCanonicalizationRules", None)
    beans.append(Bean("RulesCanonicalizationPolicy", None, controller.source, {"rules": rules or []}))
    if isinstance(scope := controller.properties.pop("scope", None), Bean):
        seeds = _extract_bean(scope, "TextSeedModule")
        seeds.properties["textSource"] = scope.properties.pop("seedsfile", "seeds.txt")
        beans += [seeds, _convert_to_rule_sequence(scope)]
    per_domain = check_file_access(
        path.parent / controller.get_text("settingsDirectory", "settings"), "settings directory"
    )
    if any(per_domain.rglob("settings.xml")):
        job.add_note(
            ConversionStatus.DROPPED, "per-domain settings.xml files. Write them as `overrides`.", controller
        )
    controller.read_properties.update(
        name for name, value in controller.properties.items() if isinstance(value, Bean | dict)
    )
    return HeritrixConfig(beans, path.parent)


def _extract_bean(owner: Bean, class_name: str, *names: str) -> Bean:
    """Move the properties `names` from `owner` to a new bean."""
    properties = {name: owner.properties.pop(name) for name in names if name in owner.properties}
    return Bean(class_name, None, owner.source, properties)


def _parse_properties(element: Element, path: Path) -> dict[str, Any]:
    properties = {
        _convert_property_name(child.get("name", "")): _parse_value(child, path) for child in element
    }
    if "listLogic" in properties:
        properties["listLogicalOr"] = str(str(properties.pop("listLogic")).upper() != "AND")
    return {name: value for name, value in properties.items() if value is not None}


def _convert_property_name(name: str) -> str:
    if name.endswith("#decide-rules"):
        return "shouldProcessRule"
    return _PROPERTIES.get(name) or re.sub(r"-(.)", lambda match: match[1].upper(), name)


def _parse_value(element: Element, path: Path) -> Any:
    if get_local_name(element) == "newObject":
        package, _, class_name = element.get("class", "").rpartition(".")
        class_name = _CLASSES.get(class_name) or re.sub("RegExp(?=DecideRule)", "Regex", class_name)
        bean = Bean(f"{package}.{class_name}", element.get("name"), f"{path.name}:{element.sourceline}")
        bean.properties = _parse_properties(element, path)
        return None if class_name == "DecideRuleSequence" and not bean.properties.get("rules") else bean
    if get_local_name(element) == "map":
        return {child.get("name", ""): _parse_value(child, path) for child in element} or None
    if get_local_name(element).endswith("List"):
        return [child.text or "" for child in element] or None
    return element.text if element.text and element.text.strip() else None


def _convert_to_rule_sequence(scope: Bean) -> Bean:
    if scope.class_name in _CLASSIC_SCOPES:
        surts = ("surtsSourceFile", "seedsAsSurtPrefixes", "alsoCheckVia")
        hops = Bean("TooManyHopsDecideRule", None, scope.source)
        hops.properties["maxHops"] = scope.properties.pop("maxLinkHops", "25")
        rules = [
            _extract_bean(scope, _CLASSIC_SCOPES[scope.class_name], *surts),
            hops,
            _extract_bean(scope, "TransclusionDecideRule", "maxTransHops"),
            *_convert_exclude_filters(scope.properties.pop("excludeFilter", None)),
        ]
    elif "decideRules" in scope.properties:
        rules = [scope.properties.pop("decideRules")]
    else:
        return scope
    return Bean("DecideRuleSequence", "scope", scope.source, scope.properties | {"rules": rules})


def _convert_exclude_filters(exclude_filter: Bean | None) -> list[Bean]:
    """One rejecting rule for each filter, at any depth of OrFilters."""
    if not isinstance(exclude_filter, Bean):
        return []
    properties = exclude_filter.properties
    is_inverted = "false" in [properties.pop(name, "") for name in ("ifMatchReturn", "ifMatchesReturn")]
    if exclude_filter.class_name == "OrFilter" and not is_inverted:
        children = exclude_filter.get_beans("filters") if properties.get("enabled") != "false" else []
        return [rule for child in children for rule in _convert_exclude_filters(child)]
    if exclude_filter.class_name in _FILTERS:
        exclude_filter.java_class = ("Not" if is_inverted else "") + _FILTERS[exclude_filter.class_name]
    if "repetitions" in properties:
        properties["maxRepetitions"] = properties.pop("repetitions")
    properties["decision"] = "REJECT"
    return [exclude_filter]

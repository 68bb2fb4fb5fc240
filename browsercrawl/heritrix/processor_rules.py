"""Converts the rules by which processors reject or skip URLs, independently of the scope."""

import re

from browsercrawl.heritrix.beans import Bean, HeritrixConfig
from browsercrawl.heritrix.decide_rules import RuleConverter, get_decision, get_rule_type
from browsercrawl.heritrix.job_builder import ConversionStatus, JobBuilder
from browsercrawl.heritrix.scope import convert_rules, list_enabled_rules

# For each setting, the class name suffixes of the processors whose `shouldProcessRule` maps to it.
_PROCESSORS_BY_SETTING = {
    "links.do_not_store": ("WriterProcessor", "WriterChainProcessor"),
    "links.do_not_follow": ("ExtractorHTML",),
    "exclude": ("FetchHTTP", "FetchHTTP2"),
}
_MEDIA_TYPES = re.compile(
    r"\^?\(?(?P<main_types>[a-z|]+)\)?/\(?(?P<subtypes>[a-z0-9|-]*)\)?(?P<rest>\.\*)?\$?"
)


def convert_processor_rules(
    configuration: HeritrixConfig, job: JobBuilder, rule_converter: RuleConverter
) -> None:
    _convert_preselector(configuration, job, rule_converter)
    for setting, class_suffixes in _PROCESSORS_BY_SETTING.items():
        # Where there are several, one may process the URLs that another skips.
        if len(processors := configuration.find_processors(*class_suffixes)) == 1:
            _convert_should_process_rule(processors[0], setting, job, rule_converter)
    for fetcher in configuration.find_processors(*_PROCESSORS_BY_SETTING["exclude"]):
        for sequence in fetcher.get_beans("shouldFetchBodyRule"):
            rules = list_enabled_rules(sequence, job)
            for rule in rules:
                if get_rule_type(rule) != "Accept" and not _try_convert_to_media_types(rule, rules, job):
                    job.add_note(
                        ConversionStatus.DROPPED, "only a plain list of media types can stop a body.", rule
                    )
                    rule.mark_reported()


def _convert_preselector(
    configuration: HeritrixConfig, job: JobBuilder, rule_converter: RuleConverter
) -> None:
    for preselector in configuration.find_processors("Preselector"):
        if preselector.get_boolean("blockAll", False):
            job.extend_list("exclude", [".*"])
        for condition in rule_converter.convert_regexes(preselector.get_texts("blockByRegex"), preselector):
            if "regex" in condition:
                job.extend_list("exclude", [condition["regex"]])
            else:
                job.extend_list("rules", [{"reject": condition, "name": "blockByRegex"}])
        for condition in rule_converter.convert_regexes(preselector.get_texts("allowByRegex"), preselector):
            job.extend_list("rules", [{"reject": {"not": condition}, "name": "allowByRegex"}])
            job.add_note(
                ConversionStatus.DIFFERENT,
                "it restricts pages, but not their subresources.",
                preselector,
                "allowByRegex",
            )


def _convert_should_process_rule(
    processor: Bean, setting: str, job: JobBuilder, rule_converter: RuleConverter
) -> None:
    """A processor skips the URLs that its rule rejects."""
    for sequence in processor.get_beans("shouldProcessRule"):
        rules = list_enabled_rules(sequence, job)
        if setting == "links.do_not_store":
            rules = [rule for rule in rules if not _try_convert_to_media_types(rule, rules, job)]
        converted_rules = list(convert_rules(rules, rule_converter, job))
        if converted_rules and converted_rules[0].decision == "accept" and not converted_rules[0].condition:
            del converted_rules[0]
        if all(
            converted_rule.decision == "reject" and list(converted_rule.condition) == ["regex"]
            for converted_rule in converted_rules
        ):
            job.extend_list(
                setting,
                [
                    pattern
                    for converted_rule in converted_rules
                    for pattern in converted_rule.condition["regex"]
                ],
            )
        else:
            reason = f"only rules that reject by regular expression can become `{setting}`."
            job.add_note(ConversionStatus.DROPPED, reason, processor, "shouldProcessRule")


def _try_convert_to_media_types(rule: Bean, rules: list[Bean], job: JobBuilder) -> bool:
    """Patterns such as `(audio|video)/.*` and `application/zip.*`, if no later rule can accept."""
    if rule.class_name != "ContentTypeMatchesRegexDecideRule" or get_decision(rule) != "reject":
        return False
    match = _MEDIA_TYPES.fullmatch(rule.get_text("regex").removeprefix("(?i)"))
    if not match or any(get_decision(later) == "accept" for later in rules[rules.index(rule) :]):
        return False
    main_types, subtypes = (list(filter(None, match[part].split("|"))) for part in ("main_types", "subtypes"))
    subtype_patterns = [subtype + "*" * bool(match["rest"]) for subtype in subtypes] or ["*"]
    media_types = [
        f"{main_type}/{subtype_pattern}" for main_type in main_types for subtype_pattern in subtype_patterns
    ]
    job.extend_list("network.reject_media_types", media_types)
    job.add_note(ConversionStatus.DIFFERENT, f"its pattern was read as {', '.join(media_types)}.", rule)
    return True

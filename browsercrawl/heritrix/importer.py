"""Runs the conversion steps in order, and reports the beans that none of them handled."""

import re
from pathlib import Path

from browsercrawl.errors import UsageError
from browsercrawl.heritrix import identity
from browsercrawl.heritrix.beans import Bean, HeritrixConfig, is_file
from browsercrawl.heritrix.job_builder import ConversionStatus, ImportedJob, JobBuilder
from browsercrawl.heritrix.order_xml import read_order_xml
from browsercrawl.heritrix.processor_rules import convert_processor_rules
from browsercrawl.heritrix.properties import PROCESSORS, convert_properties
from browsercrawl.heritrix.scope import convert_scope
from browsercrawl.heritrix.seeds import convert_seeds
from browsercrawl.heritrix.sheets import convert_sheets
from browsercrawl.heritrix.spring_xml import read_spring_xml
from browsercrawl.heritrix.xml_reader import get_local_name, read_xml

_JOB_FILES = ("crawler-beans.cxml", "order.xml")
# Heritrix's internal components, for which browsercrawl needs no setting.
_BUILT_IN = re.compile(
    r"(Candidate|Fetch|Disposition)Chain|CandidateScoper|CandidatesProcessor|FrontierPreparer|Preselector"
    r"|PreconditionEnforcer|FetchDNS|Extractor(HTTP|HTML|CSS|JS|RobotsTxt|Sitemap)|LinksScoper|CrawlStateUpdater"
    r"|FrontierScheduler|.*UriUniqFilter|ActionDirectory|CheckpointService|StatisticsTracker|.*LoggerModule"
    r"|SheetOverlaysManager|BdbModule|BdbServerCache|ConfigPathConfigurer|.*RecordBuilder|.*Report"
    r"|BrowserProcessor|.*Behavior|.*ContentDigestHistory.*|Config(String|File|Path)"
)
_BUILT_IN_CANONICALIZATION_RULES = (
    "StripUserinfoRule",
    "StripSessionIDs",
    "StripSessionCFIDs",
    "FixupQueryString",
    "FixupQueryStr",
)
_STRUCTURAL_PROPERTIES = ("enabled", "comment", "processors")
_GENERAL_DIFFERENCES = (
    "Pages are rendered in Chromium. `render: never` crawls without a browser, as Heritrix does.",
    "Scope, hop limits and delays apply to pages. Subresources are fetched with them, unless excluded.",
    "A seed's scope includes its host with and without www, but not another site that it redirects to.",
    "URLs with and without www are separate pages, and the `traps` settings stop crawler traps.",
)


def import_job(path: Path) -> ImportedJob:
    """`path` is the job's file, or its directory. Raises UsageError."""
    job = JobBuilder()
    configuration = _read_configuration(_find_job_file(path) if path.is_dir() else path, job)
    seeds = convert_seeds(configuration, job)
    rule_converter = convert_scope(configuration, job, seeds)
    convert_processor_rules(configuration, job, rule_converter)
    convert_properties(configuration, job)
    identity.convert_identity(configuration, job)
    identity.convert_connection(configuration, job)
    identity.convert_credentials(configuration, job)
    convert_sheets(configuration, job)
    _convert_canonicalization(configuration, job)
    _convert_optional_processors(configuration, job)
    for difference in _GENERAL_DIFFERENCES:
        job.add_note(ConversionStatus.DIFFERENT, difference)
    _report_unconverted_beans(configuration, job)
    return job.build()


def _find_job_file(directory: Path) -> Path:
    for name in _JOB_FILES:
        if is_file(directory / name, "Heritrix job"):
            return directory / name
    raise UsageError(f"{directory} contains no {' or '.join(_JOB_FILES)}. Name the job's XML file.")


def _read_configuration(path: Path, job: JobBuilder) -> HeritrixConfig:
    root = read_xml(path)
    match get_local_name(root):
        case "beans":
            return read_spring_xml(root, path, job)
        case "crawl-order":
            return read_order_xml(root, path, job)
        case _:
            raise UsageError(f"{path} is not a Heritrix job. Give a crawler-beans.cxml or an order.xml.")


def _convert_canonicalization(configuration: HeritrixConfig, job: JobBuilder) -> None:
    """Without a policy that lists rules, Heritrix's default rules apply, which ignore letter case."""
    policies = [
        bean
        for bean in configuration.find_beans("CanonicalizationPolicy")
        if bean.get_property("rules") is not None
    ]
    rules = [
        rule for policy in policies for rule in policy.get_beans("rules") if rule.get_boolean("enabled", True)
    ]
    job.set_value(
        "links.ignore_case", not policies or any(rule.class_name == "LowercaseRule" for rule in rules)
    )
    for rule in rules:
        if rule.class_name not in ("LowercaseRule", *_BUILT_IN_CANONICALIZATION_RULES):
            job.add_note(
                ConversionStatus.DROPPED,
                "`links.ignore_parameters` is the only other way to count URLs as one.",
                rule,
            )
            rule.mark_reported()


def _convert_optional_processors(configuration: HeritrixConfig, job: JobBuilder) -> None:
    """Features that a job enables by including their processor."""
    job.set_value("sitemaps", bool(configuration.find_processors("ExtractorSitemap", "SitemapExtractor")))
    if not configuration.find_processors("ContentDigestHistoryLoader"):
        job.add_note(
            ConversionStatus.DIFFERENT,
            "A duplicate payload, in a crawl or with --since, is stored as a revisit record. "
            "`dedup: false` stores every copy, as this job did.",
        )
    history = ("ContentDigestHistoryLoader", "FetchHistoryProcessor", "PersistLoadProcessor")
    for processor in configuration.find_processors(*history):
        job.add_note(
            ConversionStatus.DIFFERENT,
            "Heritrix's history is not read. Name an earlier crawl with --since.",
            processor,
        )
        processor.mark_reported()
    if configuration.find_beans("FetchChain") and not configuration.find_processors("ExtractorHTML"):
        job.add_note(
            ConversionStatus.DIFFERENT,
            "The job has no ExtractorHTML, but links are followed. `capture` follows none.",
        )


def _report_unconverted_beans(configuration: HeritrixConfig, job: JobBuilder) -> None:
    built_in = []
    for bean in configuration.beans:
        if bean.is_reported:
            continue
        if not bean.is_handled and _is_unused(bean, configuration):
            job.add_note(ConversionStatus.UNUSED, "it is disabled, or no chain or scope uses it.", bean)
            bean.mark_reported()
        elif not bean.is_handled and not _is_built_in(bean):
            job.add_note(
                ConversionStatus.DROPPED, f"{bean.java_class or 'this bean'} has no equivalent.", bean
            )
            bean.mark_reported()
        else:
            if not bean.is_handled:
                built_in.append(bean.name)
            elif bean.is_third_party:
                job.add_note(
                    ConversionStatus.DIFFERENT, f"{bean.java_class} was read as Heritrix's own class.", bean
                )
            if unread := _list_unread_properties(bean):
                job.add_note(
                    ConversionStatus.DROPPED, f"{', '.join(unread)}.", bean
                )  # no values: one may be a password
    if built_in:
        job.add_note(ConversionStatus.BUILT_IN, f"{', '.join(dict.fromkeys(built_in))}.")


def _list_unread_properties(bean: Bean) -> list[str]:
    return [
        name
        for name, value in bean.properties.items()
        if name not in bean.read_properties
        and name not in _STRUCTURAL_PROPERTIES
        and not (isinstance(value, Bean) and (value.is_handled or _is_built_in(value)))
    ]


def _is_built_in(bean: Bean) -> bool:
    return bool(_BUILT_IN.fullmatch(bean.class_name)) and not bean.is_third_party


def _is_unused(bean: Bean, configuration: HeritrixConfig) -> bool:
    is_processor = bean.class_name.startswith("Extractor") or bean.class_name.endswith(
        (*PROCESSORS, "Processor", "DecideRule")
    )
    return is_processor and not configuration.is_active(bean)

"""Maps Heritrix's single-valued properties to settings, for both jobs and sheets."""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

from browsercrawl.heritrix.beans import Bean, HeritrixConfig
from browsercrawl.heritrix.job_builder import ConversionStatus, JobBuilder
from browsercrawl.settings.model import RobotsPolicy
from browsercrawl.settings.quantities import MAX_COUNT

MAX_TABS = 8


class PropertyMapping(NamedTuple):
    name: str
    setting: str
    convert: Callable[[str], Any]  # None means no limit. Raises ValueError
    default: str = ""  # Heritrix's default, if it differs from the setting's
    difference: str = ""


def _parse_number(text: str, factor: float = 1) -> float:
    try:
        number = float(text.rstrip("fFlLdD")) * factor
    except ValueError:
        number = float("nan")
    if not abs(number) <= MAX_COUNT * 10:
        raise ValueError("its value is not a number, or is an expression, and none is evaluated")
    return int(number) if number == int(number) else round(number, 6)


def _parse_milliseconds(text: str) -> float:
    return _parse_number(text, 0.001)


def _make_limit_parser(factor: float = 1) -> Callable[[str], float | None]:
    return lambda text: number if 0 < (number := _parse_number(text, factor)) <= MAX_COUNT else None


def _parse_thread_count(text: str) -> float:
    if (threads := _parse_number(text)) > MAX_TABS:
        raise ValueError(
            f"{threads} tabs would cost far more than threads do, so `workers` keeps its default"
        )
    return threads


def _parse_robots_policy(text: str) -> str:
    policies: dict[str, str] = {policy.lower(): policy for policy in get_args(RobotsPolicy)}
    if text.lower() not in policies:
        raise ValueError(f"`{text}` has no equivalent, so robots.txt is obeyed")
    return policies[text.lower()]


def _is_insecure_trust_level(trust_level: str) -> bool:
    return trust_level.upper() in ("OPEN", "LOOSE")


_COUNTS_PAGES = "it counts pages, where Heritrix counts every URL."
_QUOTAS = [
    PropertyMapping(f"{unit}Max{name}", setting, _make_limit_parser(factor), difference=difference)
    for unit in ("server", "host", "group")
    for name, setting, factor, difference in (
        ("FetchSuccesses", "limits.host_pages", 1, _COUNTS_PAGES),
        ("FetchResponses", "limits.host_pages", 1, _COUNTS_PAGES),
        ("SuccessKb", "limits.host_bytes", 1024, "it counts all that a host's pages load, from any host."),
        ("AllKb", "limits.host_bytes", 1024, "it counts all that a host's pages load, from any host."),
    )
]
_WRITER = [
    PropertyMapping("prefix", "collection", str),
    PropertyMapping("maxFileSizeBytes", "warc.max_bytes", _make_limit_parser()),
]
_FETCHER = [
    PropertyMapping("maxLengthBytes", "network.max_response_bytes", _make_limit_parser()),
    PropertyMapping("soTimeoutMs", "network.connect_timeout", _make_limit_parser(0.001), "20000"),
    PropertyMapping("soTimeoutMs", "network.idle_timeout", _make_limit_parser(0.001), "20000"),
    PropertyMapping(
        "maxFetchKBSec",
        "pace.bytes_per_second",
        _make_limit_parser(1024),
        difference="it is an average for a host.",
    ),
    PropertyMapping(
        "sslTrustLevel",
        "insecure",
        _is_insecure_trust_level,
        difference="any certificate is accepted, as by OPEN.",
    ),
]

# Keyed by class name suffix.
PROCESSORS = {
    "DispositionProcessor": [
        PropertyMapping("minDelayMs", "delay", _parse_milliseconds, "3000"),
        PropertyMapping("delayFactor", "pace.delay_factor", _parse_number, "5"),
        PropertyMapping("maxDelayMs", "pace.max_delay", _parse_milliseconds, "30000"),
        PropertyMapping("respectCrawlDelayUpToSeconds", "pace.max_crawl_delay", _parse_number, "300"),
        PropertyMapping("maxPerHostBandwidthUsageKbSec", "pace.bytes_per_second", _make_limit_parser(1024)),
    ],
    "FetchHTTP": [
        *_FETCHER,
        PropertyMapping("timeoutSeconds", "network.total_timeout", _make_limit_parser(), "1200"),
    ],
    "FetchHTTP2": [
        *_FETCHER,
        PropertyMapping("timeoutSeconds", "network.total_timeout", _make_limit_parser(), "20"),
    ],
    "QuotaEnforcer": _QUOTAS,
    "RuntimeLimitEnforcer": [
        PropertyMapping("runtimeSeconds", "limits.seconds", _make_limit_parser(), "86400")
    ],
    "WriterProcessor": _WRITER,
    "WriterChainProcessor": _WRITER,
}
MODULES = {
    "CrawlMetadata": [PropertyMapping("robotsPolicyName", "robots", _parse_robots_policy, "obey")],
    "RobotsHonoringPolicy": [PropertyMapping("type", "robots", _parse_robots_policy, "classic")],
    "CrawlController": [PropertyMapping("maxToeThreads", "workers", _parse_thread_count)],
    "QueueAssignmentPolicy": [PropertyMapping("parallelQueues", "per_host", _parse_number)],
    "Frontier": [
        PropertyMapping("maxOutlinks", "limits.links_per_page", _make_limit_parser(), "6000"),
        PropertyMapping(
            "queueTotalBudget", "limits.host_pages", _make_limit_parser(), difference=_COUNTS_PAGES
        ),
        PropertyMapping("maxRetries", "pace.attempts", lambda text: max(1, _parse_number(text)), "30"),
        PropertyMapping(
            "retryDelaySeconds",
            "pace.retry_delay",
            _parse_number,
            "900",
            "it doubles up to 15 minutes, and 429 and 5xx are retried too. Lower it and `pace.attempts` "
            "unless a failing page may keep the crawl waiting for hours.",
        ),
    ],
    "CrawlLimitEnforcer": [
        PropertyMapping("maxDocumentsDownload", "max_pages", _make_limit_parser(), difference=_COUNTS_PAGES),
        PropertyMapping("maxBytesDownload", "limits.bytes", _make_limit_parser()),
        PropertyMapping("maxTimeSeconds", "limits.seconds", _make_limit_parser()),
    ],
    "DiskSpaceMonitor": [
        PropertyMapping("pauseThresholdMiB", "limits.min_free_bytes", _make_limit_parser(2**20))
    ],
}
_DEFAULT_IDS = {
    "CrawlMetadata": "metadata",
    "DispositionProcessor": "disposition",
    "Frontier": "frontier",
    "CrawlController": "crawlController",
    "WriterProcessor": "warcWriter",
    "WriterChainProcessor": "warcWriter",
}
_IMPLICIT_BEANS = ("CrawlMetadata", "DispositionProcessor", "Frontier")


def find_property_mappings(configuration: HeritrixConfig) -> dict[Bean, list[PropertyMapping]]:
    """The effective bean of each class, with the mappings of its properties."""
    mappings_by_bean = {}
    for class_suffix, mappings in (MODULES | PROCESSORS).items():
        find = configuration.find_processors if class_suffix in PROCESSORS else configuration.find_beans
        default_id = _DEFAULT_IDS.get(class_suffix, "")
        beans = find(class_suffix, default_id=default_id)
        if not beans and class_suffix in _IMPLICIT_BEANS:
            beans = [Bean(class_suffix, default_id, "Heritrix's defaults")]
        if beans:
            mappings_by_bean[next((bean for bean in beans if bean.id == default_id), beans[-1])] = mappings
    return mappings_by_bean


def convert_properties(configuration: HeritrixConfig, job: JobBuilder) -> None:
    values: dict[str, Any] = {"per_host": 1}
    for bean, mappings in find_property_mappings(configuration).items():
        for mapping in mappings:
            text = bean.get_text(mapping.name) or mapping.default
            values = merge_limits(values, convert_property(mapping, text, bean, job))
    values["delay"] = compute_delay(values)
    job.values |= {setting: value for setting, value in values.items() if value is not None}


def merge_limits(values: dict[str, Any], new_values: dict[str, Any]) -> dict[str, Any]:
    """If several properties map to one limit, the lowest applies. None means no limit."""
    merged = values | new_values
    for setting in values.keys() & new_values.keys():
        candidates = [source[setting] for source in (values, new_values) if source[setting] is not None]
        if candidates:
            merged[setting] = min(candidates) if setting.startswith(("limits.", "pace.")) else candidates[-1]
    return merged


def convert_property(mapping: PropertyMapping, text: str, bean: Bean, job: JobBuilder) -> dict[str, Any]:
    """Returns {setting: value}, or an empty dict if there is no valid value."""
    if not text:
        return {}
    try:
        value = mapping.convert(text)
    except ValueError as error:
        job.add_note(ConversionStatus.DROPPED, f"{error}.", bean, mapping.name)
        return convert_property(mapping, mapping.default, bean, job) if text != mapping.default else {}
    if not job.validate_value(mapping.setting, value, bean, mapping.name):
        return {}
    if value and mapping.difference:
        job.add_note(
            ConversionStatus.DIFFERENT, f"as `{mapping.setting}`, {mapping.difference}", bean, mapping.name
        )
    return {mapping.setting: value}


def compute_delay(values: dict[str, Any]) -> float:
    """In Heritrix the maximum wins over the minimum, and a minimum of 0 leaves the factor in force."""
    min_delay = values.get("delay", 0) or (0.001 if values.get("pace.delay_factor") else 0)
    return float(min(min_delay, values.get("pace.max_delay", min_delay)))

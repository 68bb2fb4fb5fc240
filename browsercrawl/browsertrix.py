"""Converts a Browsertrix Crawler configuration to job settings, with a note on each difference."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from browsercrawl.errors import UsageError
from browsercrawl.heritrix.job_builder import ConversionStatus, ImportedJob, JobBuilder
from browsercrawl.settings.files import read_file
from browsercrawl.settings.profiles import parse_document
from browsercrawl.settings.schema import normalize_key
from browsercrawl.settings.seed_list import SKIPPED_KEY, read_seeds
from browsercrawl.settings.url_input import get_url_credentials, parse_user_url
from browsercrawl.util import urls


def _is_enabled(value: Any) -> bool:
    return str(value).lower() not in ("", "0", "false", "none", "[]")


# Keys are in lower case and without separators, as `normalize_key` makes them.
_ALIASES = {
    "url": "seeds",
    "urlfile": "seedfile",
    "w": "workers",
    "c": "collection",
    "limit": "pagelimit",
    "timeout": "pageloadtimeout",
    "scopeincluderx": "include",
    "scopeexcluderx": "exclude",
    "usesitemap": "sitemap",
    "sitemapfrom": "sitemapfromdate",
    "sitemapto": "sitemaptodate",
    "delay": "pageextradelay",
    "retries": "maxpageretries",
    "robots": "userobots",
}
_SETTINGS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "workers": ("workers", int),
    "useragent": ("user_agent", str),
    "lang": ("page.locale", str),
    "pageextradelay": ("delay", float),
    "generatewacz": ("wacz", _is_enabled),
    "warcprefix": ("collection", str),
    "rolloversize": ("warc.max_bytes", int),
    "sitemapfromdate": ("sitemap_from", str),
    "sitemaptodate": ("sitemap_to", str),
}
_LIMITS = {"pagelimit": "max_pages", "sizelimit": "limits.bytes", "timelimit": "limits.seconds"}
_BUILT_IN_KEYS = """
    behaviors clickselector domsnapshot generatecdx headless netidlemaxrequests netidlewait postloaddelay
    reportskipped savestate savestatehistory savestateinterval savestorage text waituntil
"""
_HINTS = {
    "blockads": "give a list of advertising hosts in `network.block_list`.",
    "custombehaviors": "rewrite them as `page.behaviours`.",
    "cwd": "give the directory as --out.",
    "profile": "the crawl is not logged in. Use `browsercrawl login`, then set `storage_state`.",
    "proxyserverconfig": "set `proxy` for each domain in `overrides`, or the crawl goes direct.",
    "selectlinks": "all links are followed, so the crawl may capture more.",
    "useragentsuffix": "set `contact`, which is appended to the User-Agent.",
}
_SEED_KEYS = ("scopetype", "include", "exclude", "depth", "extrahops", "sitemap", "auth")
_DEFAULT_LOAD_TIMEOUT = _DEFAULT_BEHAVIOR_TIMEOUT = 90


def import_config(path: Path) -> ImportedJob:
    config = parse_document(read_file(path, "Browsertrix configuration"), path).value
    if not isinstance(config, dict):
        raise UsageError(f"{path} is not a Browsertrix configuration, with lines such as `seeds:`.")
    return _ConfigConverter(config, path.parent).convert()


def _normalize_keys(values: dict[str, Any]) -> dict[str, Any]:
    keys = {name: normalize_key(name) for name in values if values[name] is not None}
    return {_ALIASES.get(key, key): values[name] for name, key in keys.items()}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


class _ConfigConverter:
    def __init__(self, config: dict[str, Any], directory: Path) -> None:
        self._job, self._directory = JobBuilder(), directory
        self._options = _normalize_keys(config)  # each is removed once it is converted
        self._names = {key: name for name in config for key in _normalize_keys({name: ""})}
        self._defaults = {key: self._options.pop(key) for key in _SEED_KEYS if key in self._options}
        self._rules: dict[str, list[dict[str, Any]]] = {"accept": [], "reject": []}

    def convert(self) -> ImportedJob:
        self._convert_seeds()
        for key, (setting, convert) in _SETTINGS.items():
            self._convert_option(key, setting, convert)
        for key, setting in _LIMITS.items():
            self._convert_option(key, setting, lambda value: int(value) or None)
        self._convert_option("maxpageretries", "pace.attempts", lambda value: int(value) + 1)
        self._convert_option("collection", "out", lambda name: f"crawls/{Path(str(name)).name}")
        self._convert_option(
            "screenshot", "screenshot", lambda value: "full" if "fullPage" in str(value) else None
        )
        self._convert_timeouts()
        self._convert_access()
        for rule in _as_list(self._options.pop("blockrules", None)):
            self._convert_block_rule(rule if isinstance(rule, dict) else {"url": rule})
        for key in self._options:
            if key in _BUILT_IN_KEYS.split():
                self._job.add_note(ConversionStatus.BUILT_IN, self._names[key])
            elif _is_enabled(self._options[key]):
                self._add_note(ConversionStatus.DROPPED, key, _HINTS.get(key, "it has no equivalent."))
        return self._job.build()

    def _add_note(self, status: ConversionStatus, key: str, text: str) -> None:
        self._job.add_note(status, f"{self._names.get(key, key)}: {text}")

    def _convert_option(self, key: str, setting: str, convert: Callable[[Any], Any]) -> None:
        try:
            if key in self._options and (value := convert(self._options.pop(key))) is not None:
                self._job.set_value(setting, value)
        except TypeError, ValueError:
            self._add_note(ConversionStatus.DROPPED, key, "its value is not a number.")

    def _convert_timeouts(self) -> None:
        if self._options.keys() & {"pageloadtimeout", "behaviortimeout"}:
            self._options.setdefault("pageloadtimeout", _DEFAULT_LOAD_TIMEOUT)
            behavior_timeout = self._options.pop("behaviortimeout", _DEFAULT_BEHAVIOR_TIMEOUT)
            self._convert_option(
                "pageloadtimeout",
                "page.timeout",
                lambda value: float(value) + float(behavior_timeout) or None,
            )

    def _convert_access(self) -> None:
        if not _is_enabled(self._options.pop("userobots", None)):
            difference = "Browsertrix ignored robots.txt, and this job obeys it. `robots: ignore` does not."
            self._add_note(ConversionStatus.DIFFERENT, "useRobots", difference)
        if self._options.pop("mobiledevice", None):
            self._job.values["extends"] = "mobile"
            self._add_note(ConversionStatus.DIFFERENT, "mobiledevice", "the `mobile` profile is used.")
        if "@" in (proxy := str(self._options.pop("proxyserver", ""))) and not proxy.startswith("ssh:"):
            self._job.values["proxy"] = self._job.make_secret_reference("", "proxy URL")
        elif proxy:
            self._job.set_value("proxy", proxy)

    def _convert_block_rule(self, rule: dict[str, Any]) -> None:
        if rule.keys() <= {"url", "type"} and rule.get("type", "block") == "block":
            self._job.extend_list("exclude", self._select_valid_regexes(rule.get("url"), "more"))
        else:
            text = f"only plain rules that block a URL are converted, so the crawl may capture more: {rule}"
            self._add_note(ConversionStatus.DROPPED, "blockrules", text)

    def _select_valid_regexes(self, value: Any, effect: str) -> list[str]:
        """`effect` says whether the crawl captures "more" or "less" without one of them."""
        patterns = [str(pattern) for pattern in _as_list(value)]
        valid = [pattern for pattern in patterns if self._job.validate_value("exclude", [pattern], None)]
        if len(valid) < len(patterns):
            invalid = ", ".join(f"`{pattern}`" for pattern in patterns if pattern not in valid)
            instruction = f"Rewrite {invalid} for RE2, or the crawl may capture {effect}."
            self._job.add_note(ConversionStatus.TO_DO, instruction)
        return valid

    def _convert_seeds(self) -> None:
        entries = _as_list(self._options.pop("seeds", None))
        if seed_file := self._options.pop("seedfile", None):
            entries = [*entries, *self._read_seed_file(str(seed_file))]
        seeds = [
            self._defaults | (_normalize_keys(entry) if isinstance(entry, dict) else {"seeds": entry})
            for entry in entries
        ]
        for seed in seeds:
            try:
                self._convert_seed(parse_user_url(str(seed.get("seeds"))), seed)
            except (TypeError, ValueError) as error:
                self._add_note(ConversionStatus.DROPPED, "seeds", f"{error}.")
        if "seeds" not in self._job.values:
            self._job.add_note(ConversionStatus.TO_DO, "The job has no seeds. Add them, and their scope.")
        self._job.values["sitemaps"] = any(_is_enabled(seed.get("sitemap")) for seed in seeds)
        for decision, conditions in self._rules.items():  # an exclusion overrides an inclusion
            distinct = {repr(condition): condition for condition in conditions}.values()
            self._job.extend_list("rules", [{decision: condition} for condition in distinct])

    def _read_seed_file(self, name: str) -> list[str | dict[str, Any]]:
        """`name` is usually a path in Browsertrix's container, so the configuration's directory is tried."""
        for path in (self._directory / name, self._directory / Path(name).name):
            if path.is_file():
                seeds = []
                for entry in read_seeds(read_file(path, "seed list"), path.name):
                    if isinstance(entry, dict) and SKIPPED_KEY in entry:
                        self._add_note(ConversionStatus.DROPPED, "seedfile", entry[SKIPPED_KEY])
                    else:
                        seeds.append(entry)
                return seeds
        self._add_note(ConversionStatus.TO_DO, "seedfile", f"put {name} beside the file, and import again.")
        return []

    def _convert_seed(self, url: str, options: dict[str, Any]) -> None:
        scope = str(options.get("scopetype") or ("custom" if options.get("include") else "prefix"))
        depth, extra_hops = int(options.get("depth", -1)), int(options.get("extrahops", 0))
        seed_url, host = str(urls.normalize_url(url)), re.sub(r"^www\d*\.", "", str(urlsplit(url).hostname))
        seed: dict[str, Any] = {"url": seed_url} | ({"max_hops": depth + extra_hops} if depth >= 0 else {})
        self._convert_credentials(url, options.get("auth"))
        if extra_hops > self._job.values.get("links.extra_hops", 0):
            self._job.set_value("links.extra_hops", extra_hops)
        if scope == "page":
            seed["max_hops"] = extra_hops
        elif scope in ("host", "any"):
            seed["scope"] = scope
        elif scope == "domain":  # the seed's host and its subdomains, not the registered domain
            self._rules["accept"].append({"domain": [host]})
        elif scope in ("custom", "page-spa"):
            self._limit_scope_to_rules(seed_url, scope, extra_hops)
        elif scope != "prefix":
            raise ValueError(f"`{scope}` is not a scopeType")
        if included := self._select_valid_regexes(options.get("include"), "less"):
            self._rules["accept"].append({"regex": included})
        # Browsertrix excludes pages only. `exclude` would also block subresources.
        if excluded := self._select_valid_regexes(options.get("exclude"), "more"):
            is_shared = options["exclude"] == self._defaults.get("exclude")
            self._rules["reject"].append({"regex": excluded} | ({} if is_shared else {"domain": [host]}))
        sitemaps = [{"url": url} for url in _as_list(options.get("sitemap")) if "://" in str(url)]
        self._job.extend_list("seeds", [seed, *sitemaps])

    def _limit_scope_to_rules(self, seed_url: str, scope: str, extra_hops: int) -> None:
        """Rejects what only the seed's prefix would accept. The rules that accept come after this one."""
        if scope == "page-spa":
            self._rules["accept"].append({"regex": [f"^{re.escape(urls.strip_fragment(seed_url))}($|#)"]})
        prefix = urls.strip_fragment(seed_url).partition("?")[0].rpartition("/")[0] + "/"
        rule = {"reject": {"surt": [prefix], "hops_over": extra_hops}}
        if rule not in self._job.values.get("rules", []):
            self._job.extend_list("rules", [rule])

    def _convert_credentials(self, url: str, auth: Any) -> None:
        if userinfo := (str(auth).partition(":") if auth else get_url_credentials(url)):
            host, username = urls.split_url(str(urls.normalize_url(url))).authority, userinfo[0]
            if not any(entry["host"] == host for entry in self._job.values.get("credentials", [])):
                password = self._job.make_secret_reference("", f"password of {username} at {host}")
                self._job.extend_list(
                    "credentials", [{"host": host, "username": username, "password": password}]
                )

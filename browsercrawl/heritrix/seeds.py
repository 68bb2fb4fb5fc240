"""Reads seed lists and SURT prefix lists with Heritrix's syntax."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from browsercrawl.heritrix.beans import Bean, HeritrixConfig
from browsercrawl.heritrix.job_builder import ConversionStatus, JobBuilder
from browsercrawl.settings.scope import ScopeType
from browsercrawl.settings.seed_list import is_directive, parse_seed_or_directive, strip_comment
from browsercrawl.settings.url_input import get_url_credentials
from browsercrawl.util import urls


@dataclass
class SeedList:
    urls: list[str] = field(default_factory=list)
    directives: dict[str, list[str]] = field(default_factory=lambda: {"+": [], "-": []})


def convert_seeds(configuration: HeritrixConfig, job: JobBuilder) -> SeedList:
    seeds = SeedList()
    for module in configuration.find_beans("TextSeedModule"):
        for entry in read_list_entries(configuration, job, module, "textSource"):
            if is_directive(entry):
                seeds.directives[entry[0]].append(_strip_userinfo(entry[1:]))
                continue
            seeds.urls.append(url := urls.normalize_url(entry) or entry)
            if userinfo := get_url_credentials(entry):
                host = urls.split_url(url).authority
                password = job.make_secret_reference("", f"password of {userinfo[0]} at {host}")
                job.extend_list(
                    "credentials", [{"host": host, "username": userinfo[0], "password": password}]
                )
    job.extend_list("seeds", list(dict.fromkeys(seeds.urls)))
    if not seeds.urls:
        job.add_note(ConversionStatus.TO_DO, "The job has no seeds. Give them as URLs or with --seeds.")
    return seeds


def read_list_entries(
    configuration: HeritrixConfig, job: JobBuilder, bean: Bean, property_name: str
) -> Iterator[str]:
    """The absolute URLs and the directives in the list that a property contains or names."""
    source: Any = bean.get_property(property_name)
    try:
        text = configuration.read_text(source) if source else ""
    except FileNotFoundError as error:
        job.add_note(
            ConversionStatus.DROPPED,
            f"{error} was not found. Put it there and import again.",
            bean,
            property_name,
        )
        return
    for number, line in enumerate(text.splitlines(), start=1):
        if not (entry := strip_comment(line).strip()):
            continue
        if len(entry.split()) > 1:
            job.add_note(
                ConversionStatus.UNUSED, f"line {number} of the list has a space in it.", bean, property_name
            )
            continue
        is_bare = not (is_directive(entry) or re.match(r"[a-zA-Z][\w+.-]*:(?!\d)", entry))
        try:
            yield parse_seed_or_directive(f"http://{entry}" if is_bare else entry)
        except ValueError as error:
            job.add_note(
                ConversionStatus.DROPPED, f"line {number} of the list: {error}.", bean, property_name
            )


def derive_prefix(entry: str, scope_type: ScopeType) -> str:
    """The prefix that a rule of `scope_type` derives from a seed or a directive."""
    text = _strip_userinfo(entry.removeprefix("+"))
    if "(" in text.split("://")[-1].partition("/")[0]:
        host = text.partition(")")[0]
        widened = {"host": f"{host})" if ")" in text else text, "domain": host.removesuffix("www,")}
        return widened.get(scope_type, text)
    url = urls.normalize_url(text if "://" in text else f"http://{text}")
    if url is None or "/" not in text:
        return text
    parts = urls.split_url(url)
    if scope_type == "domain":
        return parts.host.removeprefix("www.")
    return f"{parts.origin}{parts.path.rpartition('/')[0] if scope_type == 'prefix' else ''}/"


def _strip_userinfo(text: str) -> str:
    return re.sub(r"^(\w+://)[^/]*@", r"\1", text)

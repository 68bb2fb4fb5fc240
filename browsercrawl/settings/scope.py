"""The sections that decide which URLs are in scope: seeds, rules, links and traps."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from browsercrawl.settings.base import Regex, Section
from browsercrawl.util import urls

ScopeType = Literal["prefix", "host", "domain", "any"]


def _validate_hostname(name: str) -> str:
    url = urls.normalize_url(f"http://{name.removeprefix('.')}/")
    if url is None or "*" in name or url != f"http://{urls.split_url(url).host}/":
        raise ValueError(f"`{name}` is not a host name. Write it as in `example.org`, with no port or path")
    return urls.split_url(url).host


def _validate_prefix(prefix: str) -> str:
    if "(" not in prefix and urls.normalize_url(prefix if "://" in prefix else f"http://{prefix}") is None:
        raise ValueError(
            f"`{prefix}` is not a prefix. Write `example.org`, `example.org/news/` or `http://(org,example,`"
        )
    return prefix


_wrap_in_list = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Host = Annotated[str, AfterValidator(_validate_hostname)]
Prefix = Annotated[str, AfterValidator(_validate_prefix)]


class Seed(Section):
    url: str
    """The seed's URL."""
    scope: ScopeType | None = None
    """Overrides the job's `scope` for this seed."""
    max_hops: NonNegativeInt | None = None
    """Overrides the job's `max_hops` for this seed."""


class Condition(Section):
    """Matches a URL if all of the given tests do. An empty condition matches every URL."""

    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)

    surt: Annotated[list[Prefix], _wrap_in_list] | None = None
    """The URL is under one of these prefixes: a SURT, a URL, or a domain, which includes its subdomains."""
    host: Annotated[list[Host], _wrap_in_list] | None = None
    """The URL is on one of these hosts, at any port."""
    domain: Annotated[list[Host], _wrap_in_list] | None = None
    """The URL is on one of these domains or their subdomains."""
    regex: Annotated[list[Regex], _wrap_in_list] | None = None
    """One of these regular expressions matches anywhere in the URL."""
    in_seed_scope: bool | None = None
    """Whether the URL is in the scope of the seeds, or under one of `accept_prefixes`."""
    hops_over: NonNegativeInt | None = None
    """The URL is more than this many links from a seed."""
    hop_path: Regex | None = None
    """This regular expression matches in the hop path: L is a link, R a redirect, M a sitemap."""
    path_depth_over: NonNegativeInt | None = None
    """The URL's path has more than this many slashes."""
    repetitions_over: PositiveInt | None = None
    """A sequence of path segments occurs more than this many times in a row."""
    via: Condition | None = None
    """The URL of the referring page matches this condition."""
    any: list[Condition] | None = None
    """At least one of these conditions matches."""
    all: list[Condition] | None = None
    """All of these conditions match."""
    not_: Condition | None = Field(default=None, alias="not")
    """This condition does not match."""


class Rule(Section):
    """Accepts or rejects the pages that match. In a list of rules, the last matching rule decides."""

    accept: Condition | None = None
    """Accept the pages that match."""
    reject: Condition | None = None
    """Reject the pages that match."""
    plugin: str | None = None
    """The name of a plug-in that decides, from the entry-point group `browsercrawl.rules`."""
    options: dict[str, JsonValue] = {}
    """The plug-in's keyword arguments."""
    name: str | None = None
    """The name under which this rule is reported as the reason for a decision."""

    @model_validator(mode="after")
    def _validate_single_action(self) -> Self:
        if [self.accept, self.reject, self.plugin].count(None) != 2:
            raise ValueError("a rule needs exactly one of `accept`, `reject` and `plugin`")
        if self.options and self.plugin is None:
            raise ValueError("`options` are for a plug-in. Remove them, or name the `plugin`")
        return self


_LOGOUT = (
    r"(?i)((log|sign)(out|off)|[/=_](log|sign)[-_](out|off)|/abmelden|/d(e|%C3%A9)connexion|/uitloggen"
    r"|/cerrar[-_]?sesion)(\.(php|aspx?|jsp|do|action|cgi|html?))?($|[/?&=;#])"
)


class LinkSettings(Section):
    """Which links are followed, beyond `scope`, `include` and `exclude`."""

    extra_hops: NonNegativeInt = 0
    """Follow links this many hops beyond the scope."""
    do_not_store: list[Regex] = []
    """Pages that match are scanned for links, but not stored."""
    do_not_follow: list[Regex] = []
    """Pages that match are stored, but their links are not followed."""
    logout: list[Regex] = [_LOGOUT]
    """Regular expressions for logout URLs, which a logged-in crawl never requests."""
    ignore_case: bool = False
    """Treat URLs that differ only in letter case as the same page."""
    ignore_parameters: list[Regex] = [
        r"(?i)^utm_(source|medium|campaign|term|content|id|source_platform|creative_format|marketing_tactic)=",
        r"(?i)^(fbclid|gclid|gbraid|wbraid|dclid|msclkid|yclid|igshid|mc_cid|mc_eid|_ga|_gl)=",
        r"(?i)^(jsessionid|phpsessid|aspsessionid[a-z]*)=",
    ]
    """Query parameters whose `name=value` matches one of these are ignored when URLs are compared."""


class TrapSettings(Section):
    """Limits against crawler traps, which generate endless URLs. Seeds are exempt."""

    url_length: PositiveInt = 8192
    """The maximum length of a URL, in characters."""
    path_depth: PositiveInt = 32
    """The maximum number of slashes in a URL's path."""
    repetitions: PositiveInt = 3
    """The maximum number of consecutive occurrences of a sequence of path segments."""
    redirects: PositiveInt = 20
    """The maximum length of a redirect chain."""
    years_ahead: NonNegativeInt = 5
    """How many years into the future the links between calendar pages are followed."""
    variants: PositiveInt = 200
    """How many copies of a page, differing only in query tokens, may lead to further such URLs."""
    unproductive_pages: NonNegativeInt = 80
    """How many pages in a row without new content cut a calendar or a counter. With 0, no pattern is cut."""
    keep_patterns: list[str] = []
    """URL patterns and software exclusions that are never cut, written as the summary names them."""
    software_exclusions: bool = True
    """Skip the edit, history, reply and login pages of MediaWiki and WordPress sites."""

"""Every setting of a job, defined once. Settings that have their own flag are top-level."""

import re
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, IPvAnyNetwork, NonNegativeInt, PositiveInt, model_validator

from browsercrawl.settings.base import HeaderValue, Regex, Seconds, Section, SingleLine
from browsercrawl.settings.date_input import DateText
from browsercrawl.settings.overrides import Domain, DomainOverrides, validate_override
from browsercrawl.settings.page import PageSettings
from browsercrawl.settings.scope import LinkSettings, Prefix, Rule, ScopeType, Seed, TrapSettings
from browsercrawl.settings.sections import (
    BucketUrl,
    ChangeSettings,
    ClientCertificate,
    ClusterSettings,
    Contact,
    Credential,
    DatabaseUrl,
    Email,
    FormLogin,
    LimitSettings,
    MonitorSettings,
    NetworkSettings,
    PaceSettings,
    SigningSettings,
    TileSettings,
    WarcSettings,
    WebhookUrl,
)
from browsercrawl.settings.url_input import ProxyUrl
from browsercrawl.util.dates import Period, parse_period

RobotsPolicy = Literal["obey", "classic", "robotsTxtOnly", "ignore"]


def _validate_collection_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError(
            "it is the prefix of file names. Use up to 64 ASCII letters and digits, with _ . - among them"
        )
    return name


class Settings(Section):
    seeds: list[Seed] = []
    """The URLs where the crawl starts."""
    skipped_seeds: list[str] = []
    """The invalid lines of the seed lists. It is filled in when they are read, and makes the exit code 3."""
    follow_links: bool = True
    """If false, only the seeds are captured, as with the `capture` command."""
    out: Path | None = None
    """The crawl directory. The default is `crawls/HOST-TIMESTAMP`. An `s3://` URL here sets `bucket`."""
    bucket: BucketUrl | None = None
    """Upload the crawl to this `s3://BUCKET/PREFIX`. `out` then holds only working files."""
    database: DatabaseUrl | None = None
    """The URL of a PostgreSQL database for the URL queue, so that workers on other machines can join."""

    scope: ScopeType = "prefix"
    """Which links are followed: those under a seed's directory, on its host, in its domain, or all."""
    max_hops: NonNegativeInt | None = None
    """The maximum number of links between a seed and a page. If unset, there is no limit."""
    max_pages: PositiveInt | None = None
    """Stop the crawl after this many pages."""
    include: list[Regex] = []
    """Follow only links that match one of these regular expressions."""
    exclude: list[Regex] = []
    """Do not fetch any URL that matches one of these regular expressions, page or subresource."""
    accept_prefixes: list[Prefix] = []
    """Additional domains, URL prefixes or SURTs that are in scope, like `+` lines in a seed list."""
    reject_prefixes: list[Prefix] = []
    """Domains, URL prefixes or SURTs that are never fetched, like `-` lines in a seed list."""
    rules: list[Rule] = []
    """Scope rules, evaluated after `scope` and `include`. The last matching rule decides."""
    sitemaps: bool | None = None
    """Whether to read sitemaps. By default they are read unless `max_hops` is set."""
    sitemap_from: DateText | None = None
    """Skip sitemap entries whose `lastmod` is before this date, such as `2026-05-17` or `30 days ago`."""
    sitemap_to: DateText | None = None
    """Skip sitemap entries whose `lastmod` is after this date. A year or a month is included to its end."""

    robots: RobotsPolicy = "obey"
    """`obey` and `classic` apply robots.txt and nofollow, `robotsTxtOnly` the former, `ignore` neither."""
    robots_embeds: bool = False
    """Apply robots.txt to subresources too, not only to pages and linked files."""
    robots_tokens: list[HeaderValue] = ["browsercrawl"]
    """The `User-agent` names in robots.txt whose rules apply to this crawl."""
    contact: Contact | None = None
    """A URL where site owners can contact you. It is sent in the User-Agent header."""
    email: Email | None = None
    """An e-mail address where site owners can contact you. It is sent in the From header."""
    operator: SingleLine | None = None
    """The person or organisation that runs the crawl. It is recorded in each WARC file."""
    vantage: SingleLine | None = None
    """The crawl's network location, such as the proxy's exit country. It is recorded in each WARC file."""
    user_agent: HeaderValue | None = None
    """The complete User-Agent header. The default is Chromium's, with `browsercrawl` appended."""

    delay: Seconds = 0.25
    """The minimum time between page starts on one host. 0 also turns off `pace.delay_factor`."""
    per_host: PositiveInt = 2
    """The maximum number of concurrent pages on one host."""
    workers: PositiveInt | None = None
    """The maximum number of concurrent pages in total. The default depends on CPU and memory."""
    processes: PositiveInt | None = None
    """The number of processes that share the workers. By default, up to one for every four cores."""

    render: Literal["always", "never"] = "always"
    """`always` loads pages in Chromium. `never` fetches them without a browser, and runs no scripts."""
    screenshot: Literal["viewport", "full", "none"] = "viewport"
    """The area that each page's screenshot covers."""
    pdf: bool = False
    """Also print each page to PDF."""
    browser: Path | None = None
    """The Chromium executable. By default PATH is searched, then Playwright's installation."""

    ca_file: Path | None = None
    """A PEM file of certificate authorities to trust in addition to the default ones."""
    insecure: bool = False
    """Capture origins whose TLS certificate fails verification. The failure is still recorded."""
    allow_private: list[IPvAnyNetwork] = []
    """Private networks to which requests are allowed, such as `10.0.0.0/8`."""
    private_seeds: bool = True
    """If false, even a seed may not have a private address, unless `allow_private` includes it."""
    proxy: ProxyUrl | None = None
    """The URL of an upstream HTTP or SOCKS5 proxy, with its user name and password if it requires them."""

    credentials: list[Credential] = []
    """Passwords for HTTP Basic, Digest and NTLM authentication. A password in a seed URL is moved here."""
    client_certificates: list[ClientCertificate] = []
    """TLS client certificates, each for one host."""
    logins: list[FormLogin] = []
    """Login forms to submit before the crawl starts."""
    cookies: Path | None = None
    """A cookies.txt file (Netscape format) with the crawl's initial cookies."""
    storage_state: Path | None = None
    """A file with cookies and browser storage, saved by `browsercrawl login` or Playwright."""

    collection: Annotated[str, AfterValidator(_validate_collection_name)] = "crawl"
    """The prefix of WARC file names."""
    since: Path | None = None
    """A previous crawl directory. Unchanged responses are stored as references to it, and changes listed."""
    dedup: bool = True
    """Write a revisit record instead of a second copy of a payload that is already archived."""
    wacz: bool = False
    """Also package the finished crawl as a WACZ file. Setting `signing.key` turns this on."""
    verify: bool = False
    """Run `browsercrawl verify` on the finished crawl, which checks digests and replays each page."""

    processors: list[str] = []
    """The entry-point names of the post-processor plug-ins to run on each page, in order."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The minimum severity of the events that are logged."""
    log_format: Literal["text", "json"] = "text"
    """`json` prints progress as one JSON object per line, and the summary as JSON."""
    webhook: WebhookUrl | None = None
    """A URL that receives the summary as a JSON POST request when the crawl ends."""

    links: LinkSettings = LinkSettings()
    traps: TrapSettings = TrapSettings()
    page: PageSettings = PageSettings()
    pace: PaceSettings = PaceSettings()
    limits: LimitSettings = LimitSettings()
    network: NetworkSettings = NetworkSettings()
    tiles: TileSettings = TileSettings()
    """The tiles of maps and zoomable images that are fetched besides those that a page loads."""
    changes: ChangeSettings = ChangeSettings()
    """When a recrawl reports a missing page as gone."""
    signing: SigningSettings = SigningSettings()
    """How the WACZ is signed."""
    warc: WarcSettings = WarcSettings()

    cluster: ClusterSettings = ClusterSettings()
    """Timeouts for unresponsive workers and for server outages."""
    monitor: MonitorSettings = MonitorSettings()
    """Metrics and a health check."""

    overrides: dict[Domain, Annotated[Settings, AfterValidator(validate_override)]] = {}
    """Setting values for a domain and its subdomains. The most specific domain takes precedence."""

    @property
    def logged_in(self) -> bool:
        """Whether the job has credentials, so that it may capture non-public content."""
        return bool(
            self.credentials or self.client_certificates or self.logins or self.cookies or self.storage_state
        )

    def for_url(self, url: str) -> Settings:
        """The effective settings for a normalized URL. Hosts with the same overrides share one object."""
        return self._by_domain.for_url(url) if self.overrides else self

    @model_validator(mode="after")
    def _validate_sitemap_period(self) -> Self:
        if (period := self.sitemap_period) and period.start >= period.end:
            raise ValueError(f"sitemap_from ({self.sitemap_from}) is after sitemap_to ({self.sitemap_to})")
        return self

    @property
    def sitemap_period(self) -> Period | None:
        if not (self.sitemap_from or self.sitemap_to):
            return None
        return Period(
            parse_period(self.sitemap_from).start if self.sitemap_from else datetime.min.replace(tzinfo=UTC),
            parse_period(self.sitemap_to).end if self.sitemap_to else datetime.max.replace(tzinfo=UTC),
        )

    @cached_property
    def _by_domain(self) -> DomainOverrides[Settings]:
        return DomainOverrides(self.model_copy(update={"overrides": {}}), self.overrides)

    def __copy__(self) -> Self:
        copy = super().__copy__()
        copy.__dict__.pop("_by_domain", None)  # it was computed from the original's values
        return copy

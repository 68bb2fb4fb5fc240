"""The data types that packages exchange."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, StrEnum
from typing import Any, NamedTuple, TypedDict

Headers = list[tuple[str, str]]


def get_header(headers: Headers, name: str) -> str:
    """The values of the header `name`, joined by commas, or an empty string."""
    lowercase_name = name.lower()
    return ", ".join(value for key, value in headers if key.lower() == lowercase_name)


def parse_media_type(content_type: str) -> str:
    """Return the first media type in a Content-Type value, in lowercase and without parameters."""
    return content_type.replace(",", ";").partition(";")[0].strip().lower()


class Cookie(NamedTuple):
    """The frontier stores the fields by position, so new ones go last and have defaults."""

    name: str
    value: str
    domain: str
    path: str
    for_subdomains: bool
    secure: bool
    expires: float | None
    http_only: bool = False
    same_site: str = ""
    partition_site: str = ""
    has_cross_site_ancestor: bool = False

    @classmethod
    def from_browser(cls, fields: Mapping[str, Any]) -> Cookie:
        """Convert from Playwright's format."""
        partition_site = fields.get("partitionKey") or ""
        return cls(
            fields["name"],
            fields["value"],
            fields["domain"].removeprefix("."),
            fields.get("path", "/"),
            for_subdomains=fields["domain"].startswith("."),
            secure=fields.get("secure", False),
            expires=fields["expires"] if fields.get("expires", -1) > 0 else None,
            http_only=fields.get("httpOnly", False),
            same_site=fields.get("sameSite", ""),
            partition_site=partition_site,
            has_cross_site_ancestor=bool(partition_site and fields.get("_crHasCrossSiteAncestor", True)),
        )

    @property
    def key(self) -> tuple[str, ...]:
        """A cookie replaces one with the same key."""
        return self.name, self.domain, self.path

    def is_expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now


class Hop(StrEnum):
    """How one URL led to another. The values are Heritrix's hop types, except for `ENCLOSURE`."""

    LINK = "L"
    EMBED = "E"
    REDIRECT = "R"
    SITEMAP = "M"
    PREREQUISITE = "P"
    ENCLOSURE = "F"  # a file that is attached to a feed item


class ActionEvidence(StrEnum):
    """Why a link is classified as having side effects. The frontier stores these values."""

    URL_VERB = "url_verb"
    URL_TOKEN = "url_token"
    URL_PARAMETER = "url_parameter"
    METHOD = "method"
    BUTTON = "button"
    PUBLIC_LABEL = "public_label"
    LABEL = "label"
    CONFIRM = "confirm"
    LOGOUT = "logout"


@dataclass(frozen=True, slots=True)
class Anchor:
    """The attributes of a link's element that indicate side effects."""

    url: str
    label: str = ""
    tooltip: str = ""  # aria-label or title
    class_names: str = ""  # with its id, and the names of its icons
    has_unsafe_method: bool = False
    has_confirm: bool = False
    is_button: bool = False
    is_title: bool = False  # a heading, a permalink or the name of a symbol in code
    is_logout: bool = False


@dataclass(frozen=True, slots=True)
class Link:
    """A URL that a page or a sitemap points to, normalized by `urls.normalize_url`."""

    url: str
    hop: Hop = Hop.LINK
    action: ActionEvidence | None = None


@dataclass(frozen=True, slots=True)
class Candidate:
    """A URL with its referrer and hop path. A seed has an empty hop path."""

    url: str
    via: str | None = None
    hop_path: str = ""
    hops_outside: int = 0  # link hops taken since the path left the scope

    @property
    def hops(self) -> int:
        """Link hops from the seed. Redirects and embeds do not count."""
        path = self.hop_path
        return path.count(Hop.LINK) + path.count(Hop.SITEMAP) + path.count(Hop.ENCLOSURE)

    def follow(self, link: Link) -> Candidate:
        return Candidate(link.url, self.url, self.hop_path + link.hop, self.hops_outside)


@dataclass(frozen=True, slots=True)
class Verdict:
    """An accept or reject decision, with a human-readable reason."""

    allowed: bool
    reason: str


class Outcome(StrEnum):
    COMPLETE = "complete"
    PARTIAL = "partial"
    BLOCKED = "blocked"
    FAILED = "failed"


class LinkSkipReason(StrEnum):
    """Why links of a page were not followed. The values are stored in `PageResult.codes`."""

    NOFOLLOW = "nofollow"
    DO_NOT_FOLLOW = "links.do_not_follow"
    LINK_LIMIT = "limits.links_per_page"


# Results that were stored before `PageResult.codes` existed have only a note with one of these prefixes.
_LEGACY_NOTE_PREFIXES = {
    "it says nofollow": LinkSkipReason.NOFOLLOW,
    "followed no links": LinkSkipReason.DO_NOT_FOLLOW,
    "followed only": LinkSkipReason.LINK_LIMIT,
}


class UnexploredReason(StrEnum):
    """Why a control was not explored. The values are stored in `PageResult.unexplored`."""

    FREE_TEXT = "free_text"
    BUDGET = "budget"
    TIMEOUT = "timeout"
    BLOCKED_WRITE = "blocked_write"
    UNSAFE = "unsafe"
    LOGGED_IN = "logged_in"
    REMOVED = "removed"


class UnexploredControls(TypedDict):
    """The controls of one page that have the same `UnexploredReason`."""

    code: str
    count: int
    labels: list[str]  # the first distinct ones


class FetchError(Enum):
    """Why an exchange has no complete response. The names and values are stored, and must not change."""

    DNS = "the name was not found"
    DNS_TEMPORARY = "the name lookup failed"
    CONNECT = "the connection failed"
    TLS = "the TLS handshake failed"
    CERTIFICATE = "the certificate is not trusted"
    LOST = "the connection was lost"
    TIMEOUT = "no answer came in time"
    PROTOCOL = "the answer was not valid HTTP"
    CANCELLED = "the page cancelled the request"
    ABANDONED = "it was still open when the page ended"
    TOO_LARGE = "it was cut at the size limit"
    PRIVATE_ADDRESS = "the address is private"
    EXCLUDED = "the job excludes it"
    WOULD_CHANGE = "it could have changed the site"


@dataclass(frozen=True, slots=True)
class RecordLocation:
    """The gzip member that holds a WARC record. `filename` is the name of the closed file."""

    filename: str
    offset: int
    length: int


@dataclass(slots=True, eq=False)
class Exchange:
    """The metadata of one request and its response. The proxy updates it as data arrives."""

    url: str
    method: str
    started: datetime
    request_headers: Headers = field(default_factory=list)
    status: int | None = None
    response_headers: Headers = field(default_factory=list)
    size: int = 0  # bytes of the body as sent
    time_to_first_byte: float = 0.0
    seconds: float = 0.0
    digest: str | None = None
    location: RecordLocation | None = None
    error: FetchError | None = None
    error_message: str = ""  # details of `error`, with the setting that prevents it, if any
    from_cache: bool = False  # served from the archive, with no request to the origin
    is_crawler_request: bool = False  # the crawler sent it, not a tab
    initiator: str = ""  # a value of `request_log.Initiator`
    is_revisit: bool = False  # stored as a WARC revisit record

    def get_header(self, name: str) -> str:
        return get_header(self.response_headers, name)

    @property
    def media_type(self) -> str:
        return parse_media_type(self.get_header("content-type"))

    @property
    def is_html(self) -> bool:
        """Whether this is a page for a tab to render, rather than a file to store."""
        is_download = self.get_header("content-disposition").lower().startswith("attachment")
        return self.media_type in ("text/html", "application/xhtml+xml", "") and not is_download


@dataclass(slots=True)
class Rendering:
    """The content that the browser extracted from one page."""

    title: str = ""
    text: str = ""
    dom: str = ""
    dom_snapshot: str = ""  # `dom` with constructed styles and canvas contents, if it has any
    links: list[Link] = field(default_factory=list)  # of every frame, with script and meta redirects
    anchors: list[Anchor] = field(default_factory=list)  # the elements of those links
    embeds: list[str] = field(default_factory=list)  # URLs that another viewport or player would request
    loaded: list[str] = field(default_factory=list)  # URLs that the page loaded, including cache hits
    robots_meta: list[tuple[str, str]] = field(default_factory=list)  # each meta tag's name and content
    view: bytes | None = None  # PNG
    full_page: bytes | None = None  # PNG
    pdf: bytes | None = None
    notes: list[str] = field(default_factory=list)  # messages that do not affect the outcome
    losses: list[str] = field(default_factory=list)  # errors that make the page partial
    crashed: bool = False  # the renderer or the browser died, so a retry may succeed
    has_script_error: bool = False  # an uncaught exception or promise rejection
    has_untried: bool = False  # some controls were not clicked, since a click limit was reached
    unexplored: list[tuple[str, str]] = field(default_factory=list)  # each control's reason and label


@dataclass(slots=True)
class PageResult:
    """One line of pages.jsonl."""

    url: str
    ts: str  # RFC 3339, when the fetch began
    outcome: Outcome
    status: int | None = None
    title: str = ""
    reason: str = ""
    hops: int = 0
    via: str | None = None
    media_type: str = ""
    redirect: str | None = None  # the redirect target, which has its own line
    screenshot: str | None = None  # paths are relative to the crawl directory
    thumbnail: str | None = None
    pdf: str | None = None
    text: str | None = None
    dom: str | None = None
    notes: list[str] = field(default_factory=list)
    retryable: bool = False  # partial for a transient reason, so `resume --retry` visits it again
    codes: list[str] = field(default_factory=list)  # values of LinkSkipReason; logic reads these, not `notes`
    unexplored: list[UnexploredControls] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.notes and not self.codes:
            self.codes = [
                code.value
                for prefix, code in _LEGACY_NOTE_PREFIXES.items()
                if any(note.startswith(prefix) for note in self.notes)
            ]

    def record_skipped_links(self, reason: LinkSkipReason, note: str) -> None:
        if reason not in self.codes:  # a frontier transaction is repeated after a database outage
            self.codes.append(reason.value)
            self.notes.append(note)

    @property
    def has_skipped_links(self) -> bool:
        return any(code in LinkSkipReason for code in self.codes)

    @property
    def requires_authentication(self) -> bool:
        """Whether only a 401 response was archived."""
        return self.outcome is Outcome.COMPLETE and self.status == 401

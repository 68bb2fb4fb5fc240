"""The smaller settings sections and their validators: limits, pace, network, WARC, logins and cluster."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

import ada_url
from pydantic import (
    AfterValidator,
    Field,
    IPvAnyAddress,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from browsercrawl.settings.base import (
    HeaderValue,
    PositiveSeconds,
    PositiveSize,
    Regex,
    Seconds,
    Section,
    SingleLine,
    Size,
)
from browsercrawl.settings.secrets import PublicValue, SecretReference
from browsercrawl.settings.url_input import PageUrl
from browsercrawl.util import urls


class LimitSettings(Section):
    links_per_page: PositiveInt = 6000
    """The maximum number of links followed from one page. A page with more gets a note."""
    bytes: PositiveSize | None = None
    """Stop the crawl once it has downloaded this many bytes."""
    seconds: PositiveSeconds | None = None
    """Stop the crawl once it has run for this long, including resumed runs."""
    host_pages: PositiveInt | None = None
    """Stop crawling a host once this many of its pages are captured."""
    host_bytes: PositiveSize | None = None
    """Stop crawling a host once its pages have downloaded this many bytes."""
    host_seconds: PositiveSeconds | None = None
    """Stop crawling a host once its pages have taken this much time in total."""
    min_free_bytes: Size = 200_000_000
    """Stop the crawl cleanly when free disk space falls below this size."""


class PaceSettings(Section):
    delay_factor: NonNegativeFloat = 1
    """Page starts are separated by this multiple of the host's recent response time, and at least `delay`."""
    max_delay: Seconds = 30
    """The maximum delay that `delay_factor` can cause."""
    pages_per_minute: PositiveFloat | None = None
    """The maximum number of page starts per minute on one host."""
    bytes_per_second: PositiveSize | None = None
    """The maximum average download rate of one host's pages. A large page delays the next page's start."""
    max_crawl_delay: Seconds = 300
    """A Crawl-delay in robots.txt is capped at this value."""
    max_retry_after: Seconds = 600
    """The maximum Retry-After to wait for. A host that sends a longer one is paused."""
    attempts: PositiveInt = 3
    """The number of attempts, including the first, before a page counts as failed."""
    retry_delay: Seconds = 1
    """The delay before a page's second attempt. It doubles for each further attempt."""
    host_failures: PositiveInt = 10
    """Pause a host after this many consecutive failed pages."""


class TileSettings(Section):
    max_per_image: NonNegativeInt = 5000
    """The maximum number of tiles fetched for one Deep Zoom, IIIF or Zoomify image. 0 fetches none."""
    max_per_map: NonNegativeInt = 500
    """The maximum number of tiles fetched for one map layer of a page. 0 fetches none."""
    zoom_levels: Annotated[int, Field(ge=0, le=4)] = 1
    """How many zoom levels above and below a map's view are fetched."""
    viewports: Annotated[int, Field(ge=0, le=4)] = 1
    """How far around a map's view tiles are fetched, in multiples of the view's size."""


ResourceType = Literal["images", "video", "audio", "scripts", "styles", "fonts"]


def _validate_media_type(pattern: str) -> str:
    main_type, _, subtype = pattern.strip().lower().partition("/")
    if not (main_type and subtype) or ";" in subtype:
        raise ValueError(f"`{pattern}` is not a media type. Write it as in `application/zip` or `video/*`")
    return f"{main_type}/{subtype}"


class NetworkSettings(Section):
    connect_timeout: PositiveSeconds = 20
    """The timeout for opening a connection. The TLS handshake gets the same time again."""
    idle_timeout: PositiveSeconds = 60
    """Abort a download that receives no data for this long."""
    total_timeout: PositiveSeconds = 6 * 3600
    """The maximum duration of one download. The data received by then is stored and marked truncated."""
    max_response_bytes: PositiveSize | None = None
    """Truncate each response at this size, and mark its record truncated."""
    max_unsized_bytes: PositiveSize = 10_000_000_000
    """Truncate a response without Content-Length at this size, since it may be endless."""
    reject: list[ResourceType] = []
    """Resource types that are neither loaded nor stored."""
    reject_media_types: list[Annotated[str, AfterValidator(_validate_media_type)]] = []
    """Media types that are not stored, such as `application/zip` or `video/*`."""
    block_list: Path | None = None
    """A file of hosts from which subresources are blocked: a hosts file, plain domains or an Adblock list."""
    allow_writes: list[Regex] = []
    """Regular expressions for URLs that the request policy never blocks, and that never count as actions."""


class WarcSettings(Section):
    max_bytes: PositiveSize = 1_000_000_000
    """Start a new WARC file once the current one reaches this size."""
    max_seconds: PositiveSeconds | None = None
    """Close a WARC file once it has been open for this long."""


class ChangeSettings(Section):
    gone_after_days: NonNegativeFloat = 0
    """Report a page as gone only once it has been missing for this many days."""
    gone_after_crawls: PositiveInt = 1
    """Report a page as gone only once this many crawls have found it missing."""


class SigningSettings(Section):
    key: Path | None = None
    """A PEM file with the ECDSA private key that signs the WACZ."""
    password: SecretStr | None = None
    """The password of the private key, if it is encrypted."""
    certificate: Path | None = None
    """A PEM file with the key's certificate chain, which binds the signature to a domain."""
    timestamp_url: str | None = None
    """The URL of an RFC 3161 time stamp authority that certifies the time of the signature."""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if (self.certificate or self.timestamp_url) and not self.key:
            raise ValueError("a certificate or a time stamp needs a key to sign with. Give `key` too")
        if bool(self.certificate) != bool(self.timestamp_url):
            raise ValueError(
                "WACZ signatures require `certificate` and `timestamp_url` together. Give "
                "both or neither (`openssl req -x509 -key KEY -subj /CN=YOUR.DOMAIN` makes a certificate)"
            )
        return self


def _validate_authority(host: str) -> str:
    if not urls.normalize_url(f"http://{host}/") or any(character in host for character in "/\\@*?#"):
        raise ValueError("this is not a host. Write it as in `example.org` or `example.org:8443`")
    return host


class Credential(Section):
    host: Annotated[str, AfterValidator(_validate_authority)]
    """The only host to which this password is sent. Include the port unless it is 80 or 443."""
    realm: str | None = None
    """The realm that the server's challenge must name. By default any realm matches. NTLM has none."""
    username: str
    """The user name. For NTLM, `DOMAIN\\name` also specifies the domain."""
    password: SecretStr
    """The user's password."""


class ClientCertificate(Section):
    host: Annotated[str, AfterValidator(_validate_authority)]
    """The only host to which this certificate is presented. Include the port unless it is 443."""
    certificate: Path
    """A PKCS #12 file (.p12, .pfx), or a PEM file with the certificate and then its issuers."""
    key: Path | None = None
    """A PEM file with the private key, if `certificate` does not contain it."""
    password: SecretStr | None = None
    """The password of the private key, if it is encrypted."""


# Secrets are redacted wherever they occur, and redacting a user name or a "1" would corrupt the archive.
_PUBLIC_FIELD_NAME = re.compile(
    r"(.*[\W_])?((user|login|account)[_-]?(name|id)?|e?-?mail|remember[_-]?(me)?|submit)\]?", re.IGNORECASE
)


def is_public_field(name: str) -> bool:
    return bool(_PUBLIC_FIELD_NAME.fullmatch(name))


class LoginCheck(Section):
    selector: str | None = None
    """A CSS selector or XPath for an element that exists only after a successful login."""
    text: str | None = None
    """Text that is shown only after a successful login."""
    url: Regex | None = None
    """A regular expression for the URL that a successful login leads to."""

    @model_validator(mode="after")
    def _validate_not_empty(self) -> Self:
        if not (self.selector or self.text or self.url):
            raise ValueError("it checks nothing. Give a `selector`, a `text` or a `url`")
        return self


class FormLogin(Section):
    url: PageUrl
    """The URL of the page that contains the login form."""
    form: str | None = None
    """A CSS selector or XPath for the form. The default is the form that contains the `fields`."""
    fields: dict[str, SecretStr] = Field(min_length=1)
    """The value to enter for each field name. Values are secrets, except user names and the like."""
    post: dict[str, str] | None = None
    """If set and `url` shows no form, `fields` and these further values are sent to it as a POST request."""
    success: LoginCheck | None = None
    """The test for a successful login. By default, the form must have disappeared."""

    @field_validator("fields")
    @classmethod
    def _mark_public_fields(cls, fields: dict[str, SecretStr]) -> dict[str, SecretStr]:
        return {
            name: PublicValue(value.get_secret_value())
            if type(value) is SecretStr and is_public_field(name)
            else value
            for name, value in fields.items()
        }


_PLACEHOLDER_HOST = re.compile(
    r"(www\.)?(example\.(com|org|net|edu)|(your|my)[-_]?(web)?(site|domain|company|org|url)\..*|localhost)"
    r"|.*(_|change-?me|\.invalid$).*"
)


def _validate_contact_url(text: str) -> str:
    hint = "Give the http(s) URL of a page that says who you are and how to reach you"
    if "@" in text.partition("://")[2].partition("/")[0]:
        raise ValueError(f"it is sent to every site, so it must not contain a user name or password. {hint}")
    if "@" in text and "/" not in text:
        raise ValueError(f"`{text}` is an e-mail address, which belongs in `email`. {hint}")
    if not re.fullmatch(r"(?i)https?://[^\s/]\S*", text) or not ada_url.check_url(text):
        raise ValueError(f"`{text}` is not a URL. {hint}")
    url = ada_url.URL(text)
    if _PLACEHOLDER_HOST.fullmatch(url.hostname) or not re.search(r"[.:]\w", url.hostname):
        raise ValueError(f"`{text}` is a placeholder, where nobody can reach you. {hint}")
    # The User-Agent header has the URL in parentheses.
    return (text if text.isascii() else url.href).replace("(", "%28").replace(")", "%29")


def _validate_email(text: str) -> str:
    address = text.removeprefix("mailto:")
    if not re.fullmatch(r"[\w.!#$%&'*+/=?^`{|}~-]+@[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)+", address):
        raise ValueError(
            f"`{text}` is not an e-mail address. Write it as name@domain, with nothing around it"
        )
    return address


Contact = Annotated[SingleLine, AfterValidator(_validate_contact_url)]
Email = Annotated[HeaderValue, AfterValidator(_validate_email)]


def is_bucket_url(value: object) -> bool:
    return isinstance(value, str) and value[:5].lower() == "s3://"


def validate_bucket_url(url: str) -> str:
    bucket, *prefix = filter(None, url[5:].split("/")) if is_bucket_url(url) and url[5:].strip("/") else [""]
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]+", bucket, re.ASCII) or {".", ".."} & set(prefix):
        raise ValueError("this is not a valid S3 URL. Write it as s3://BUCKET/PREFIX")
    return "s3://" + "/".join([bucket, *prefix])


def _validate_secret_url(secret: SecretStr, pattern: str, error_message: str) -> SecretStr:
    text = secret.get_secret_value()
    is_unresolved = (
        isinstance(secret, SecretReference) and not text
    )  # a stored job, loaded without its secrets
    if not is_unresolved and not re.fullmatch(pattern, text):
        raise ValueError(error_message)
    return secret


def _validate_database_url(secret: SecretStr) -> SecretStr:
    return _validate_secret_url(
        secret,
        r"postgres(ql)?(\+psycopg)?://([^/@\s]*@)?(\[[\w:.]+\]|[\w.-]*)(:\d{1,5})?(/[^/@?\s]*)?(\?\S*)?",
        "this is not a PostgreSQL URL. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any @ / or space in the password percent-encoded",
    )


def _validate_webhook_url(secret: SecretStr) -> SecretStr:
    return _validate_secret_url(
        secret, r"https?://[^/\s]+\S*", "this is not an http(s) URL. Begin it with https://"
    )


BucketUrl = Annotated[str, AfterValidator(validate_bucket_url)]
DatabaseUrl = Annotated[SecretStr, AfterValidator(_validate_database_url)]
WebhookUrl = Annotated[SecretStr, AfterValidator(_validate_webhook_url)]


class ClusterSettings(Section):
    lease: Annotated[Seconds, Field(ge=2)] = 60
    """A worker that sends no heartbeat for this long is considered dead, and its pages are requeued."""
    outage: Seconds = 600
    """How long a worker retries during a PostgreSQL or S3 outage before it stops."""


class MonitorSettings(Section):
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """Serve Prometheus metrics at /metrics and a health check at /healthz on this port."""
    address: IPvAnyAddress = Field(default="127.0.0.1", validate_default=True)
    """The IP address on which `monitor.port` listens. 0.0.0.0 accepts connections from other machines."""

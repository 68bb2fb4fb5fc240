"""Parses and validates URLs that users enter, which may lack a scheme or contain a password."""

import re
from typing import Annotated
from urllib.parse import unquote

import ada_url
from pydantic import AfterValidator, SecretStr

from browsercrawl.settings.secrets import PublicValue, SecretReference
from browsercrawl.util import urls

_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?|\[[0-9a-f:.]+\]")
# The URL standard accepts any number of slashes or backslashes here. `http:8080` is a host and a port.
_HTTP_SCHEME = re.compile(r"https?:(?!\d+(/|$))", re.IGNORECASE)
_SCHEMELESS_URL = re.compile(
    r"(?P<host>localhost|\d+(\.\d+){3}|\[[0-9a-f:.]+\]|([\w-]+\.)+[^\W\d_][\w-]+\.?|[^\W\d][\w-]*(?=:\d))"
    r"(:(?P<port>\d+))?([/?#].*)?",
    re.IGNORECASE,
)
_FILE_EXTENSIONS = (".txt", ".csv", ".tsv", ".xlsx", ".yaml", ".yml", ".json", ".html", ".pdf", ".cxml")


def mask_url_password(text: str) -> str:
    """A possibly invalid URL, with its userinfo masked and its length limited, for an error message."""
    masked = re.sub(r"^(\w+:/+)?.*@", r"\1***@", text, flags=re.DOTALL) if ":" in text else text
    return ascii(masked[:200])[1:-1] if not masked.isprintable() else masked[:200]


def parse_user_url(text: str) -> str:
    """The absolute http(s) URL for `text`, including any userinfo. Raises ValueError."""
    text = text.strip().strip("\u200b\ufeff")
    if len(text) > urls.MAX_URL_LENGTH:
        raise ValueError(f"a URL has more than {urls.MAX_URL_LENGTH:,} characters. Shorten or remove it")
    url = text if _HTTP_SCHEME.match(text) else _add_scheme(text)
    try:
        url = ada_url.normalize_url(url)
    except ValueError:
        url = ""
    host = urls.split_url(urls.normalize_url(url) or url).host if url else ""
    if not _HOST.fullmatch(host) or host in ("http", "https"):
        raise ValueError(f"`{mask_url_password(text)}` is not a valid URL. Check its host name and port")
    return url


def _add_scheme(text: str) -> str:
    match = _SCHEMELESS_URL.fullmatch(text.removeprefix("//"))
    if not match and (scheme := re.match(r"([a-z][\w+.-]*)://", text, re.IGNORECASE)):
        raise ValueError(
            f"`{mask_url_password(text)}` is not a web address. Only http and https can be crawled, "
            f"not {scheme[1][:20]}"
        )
    if not match:
        raise ValueError(
            f"`{mask_url_password(text)}` is not a web address. Begin it with https:// or http://"
        )
    host = match["host"].lower()
    if host.endswith(_FILE_EXTENSIONS):
        raise ValueError(
            f"`{text}` looks like a file, not a URL. Give a seed list as --seeds, a job as --job"
        )
    # IP addresses, local names and non-standard ports seldom have a certificate.
    is_public_name = "." in host and not urls.is_ip_address(host) and not host.endswith(".localhost")
    is_secure = match["port"] in ("443", "8443") if match["port"] else is_public_name
    return f"{'https' if is_secure else 'http'}://{match[0]}"


def get_url_credentials(url: str) -> tuple[str, str] | None:
    """The user name and the password in an absolute URL."""
    userinfo = url.split("/", 3)[2].rpartition("@")[0]
    username, _, password = userinfo.partition(":")
    return (unquote(username), unquote(password)) if userinfo else None


def _validate_page_url(text: str) -> str:
    url = parse_user_url(text)
    if get_url_credentials(url):
        raise ValueError("this URL contains a user name or password. Put those in `credentials`")
    return url


def _validate_proxy_url(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if isinstance(secret, SecretReference) and not text:
        return secret  # a stored job, loaded without its secrets
    url = text if "://" in text else f"http://{text}"
    if not url.lower().startswith(("http://", "https://", "socks5://", "socks5h://")):
        raise ValueError(
            "only HTTP and SOCKS5 proxies are supported. Write http://HOST:PORT or socks5://HOST:PORT"
        )
    if not ada_url.check_url(url) or not re.fullmatch(r"\w+://[^/?#]+/?", url):
        raise ValueError(
            "this is not a proxy's URL. Write it as http://USER:PASSWORD@HOST:PORT, "
            "with any / ? # in the password percent-encoded"
        )
    if isinstance(secret, SecretReference):
        return SecretReference(secret.source, secret.name, url)
    return SecretStr(url) if "@" in url else PublicValue(url)


PageUrl = Annotated[str, AfterValidator(_validate_page_url)]
ProxyUrl = Annotated[SecretStr, AfterValidator(_validate_proxy_url)]

"""An RFC 6265 cookie jar, and the serialization of the cookies that a page passes on to its links.

The standard library's jar is unbounded, and scans all domains for each request.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from http.cookiejar import http2time  # type: ignore[attr-defined]
from secrets import token_bytes

from cachetools import FIFOCache

from browsercrawl.model import Cookie
from browsercrawl.util import urls
from browsercrawl.util.redaction import Secrets

_MAX_DOMAINS = 5000
_MAX_COOKIES_PER_DOMAIN = 180  # this and the next are Chromium's limits
_MAX_COOKIE_BYTES = 4096
MAX_STATE_BYTES = 32 << 10
_MAX_PRIVATE_VALUES = 20_000
PUBLIC_VALUE = re.compile(r"[\w.-]{0,7}|[A-Za-z_-]{0,15}")  # such as `de`, `1` or `undefined`


class CookieJar:
    def __init__(self, cookies: Iterable[Cookie] = ()) -> None:
        self._domains: FIFOCache[str, FIFOCache[tuple[str, ...], Cookie]] = FIFOCache(_MAX_DOMAINS)
        for cookie in cookies:
            self.store_cookie(cookie)

    def store_cookie(self, cookie: Cookie) -> None:
        cookies = self._domains.get(cookie.domain) or FIFOCache(_MAX_COOKIES_PER_DOMAIN)
        cookies.pop(cookie.key, None)  # so that a replaced cookie is iterated last
        cookies[cookie.key] = cookie
        self._domains[cookie.domain] = cookies

    def get_unexpired_cookies(self, now: float) -> list[Cookie]:
        stored = (cookie for cookies in self._domains.values() for cookie in cookies.values())
        return [cookie for cookie in stored if not cookie.is_expired(now)]

    def format_header(self, url: str, now: float) -> str:
        return "; ".join(f"{cookie.name}={cookie.value}" for cookie in self.get_cookies(url, now))

    def get_cookies(self, url: str, now: float) -> list[Cookie]:
        """The most specific comes first."""
        target = urls.split_url(url)
        is_secure = target.scheme in ("https", "wss") or target.host in ("localhost", "127.0.0.1", "[::1]")
        cookies = [
            cookie
            for domain in urls.list_parent_domains(target.host)
            for cookie in self._domains.get(domain, {}).values()
            if (cookie.for_subdomains or domain == target.host)
            and f"{target.path}/".startswith(f"{cookie.path.removesuffix('/')}/")
            and (is_secure or not cookie.secure)
            and not cookie.is_expired(now)
        ]
        return sorted(cookies, key=lambda cookie: -len(cookie.path))


def parse_set_cookie(set_cookie: str, url: str, now: float) -> Cookie | None:
    """None if a browser would reject the cookie."""
    pair, *rest = (part.partition("=") for part in set_cookie.split(";"))
    attributes = {name.strip().lower(): value.strip() for name, _, value in rest}
    name, value, source = pair[0].strip(), pair[2].strip(), urls.split_url(url)
    domain = attributes.get("domain", "").lower().removeprefix(".")
    if not (name and pair[1]) or len(name + value) > _MAX_COOKIE_BYTES or re.search("[\0\r\n]", value + name):
        return None
    if domain and not _may_set_domain(source.host, domain):
        return None
    path = attributes.get("path", "")
    if not path.startswith("/"):
        path = source.path.rpartition("/")[0] or "/"
    same_site = attributes.get("samesite", "").capitalize()
    return Cookie(
        name,
        value,
        domain or source.host,
        path,
        for_subdomains=bool(domain) and not urls.is_ip_address(domain),
        secure="secure" in attributes,
        expires=_parse_expiry(attributes, now),
        http_only="httponly" in attributes,
        same_site=same_site if same_site in ("Strict", "Lax", "None") else "",
    )


def _may_set_domain(host: str, domain: str) -> bool:
    return domain in urls.list_parent_domains(host) and (
        domain == host or domain.endswith(urls.get_registered_domain(host))
    )


def _parse_expiry(attributes: dict[str, str], now: float) -> float | None:
    if re.fullmatch("-?[0-9]{1,18}", max_age := attributes.get("max-age", "")):
        return now + int(max_age)
    with suppress(ValueError):
        expires: float | None = http2time(attributes.get("expires", ""))
        return expires
    return None


class CookieStateCodec:
    """A state has no expiry times: a link is fetched as if it were followed at once.

    In a logged-in crawl any long value may turn out to be a secret. The state then has a keyed hash in its
    place, which only this process can resolve.
    """

    def __init__(self, secrets: Secrets, *, is_logged_in: bool) -> None:
        self._secrets, self._is_logged_in = secrets, is_logged_in
        self._hash_key = token_bytes(32)
        self._private_values: FIFOCache[str, str] = FIFOCache(_MAX_PRIVATE_VALUES)

    def encode(self, cookies: Iterable[Cookie]) -> str:
        """`cookies` come in order of priority, and those beyond MAX_STATE_BYTES are dropped."""
        lines, size = [], 0
        for cookie in cookies:
            line = json.dumps(self._to_fields(cookie._replace(expires=None)), separators=(",", ":"))
            if size + len(line) < MAX_STATE_BYTES:
                size += len(line) + 1
                lines.append(line)
        return "\n".join(sorted(lines))

    def decode(self, cookie_state: str) -> list[Cookie]:
        cookies = []
        for line in cookie_state.splitlines():
            is_private, *fields = json.loads(line)
            cookie = Cookie(*fields)
            value = self._private_values.get(cookie.value) if is_private else cookie.value
            if value is not None:
                cookies.append(cookie._replace(value=value))
        return cookies

    def _to_fields(self, cookie: Cookie) -> list[object]:
        value = cookie.value.encode(errors="surrogatepass")
        may_be_secret = self._is_logged_in and not PUBLIC_VALUE.fullmatch(cookie.value)
        is_secret = cookie.name in self._secrets.session_cookie_names or self._secrets.occurs_in(value)
        if not (may_be_secret or is_secret):
            return [False, *cookie]
        handle = blake2b(value, key=self._hash_key, digest_size=12).hexdigest()
        self._private_values[handle] = cookie.value
        return [True, *cookie._replace(value=handle)]

"""Finds the secrets of a login in links and in browser storage."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote, unquote

from cachetools import FIFOCache

from browsercrawl.model import Link
from browsercrawl.settings.login_state import LoginState
from browsercrawl.util import urls
from browsercrawl.util.redaction import REDACTION_MARKER, Secrets

_MARKER = REDACTION_MARKER.decode()
_MAX_LOCATIONS = 1000
_SECRET_NAME = re.compile(r"token|auth(?!or)|session|jwt|secret|credential|bearer|api[-_]?key|^sid$", re.I)
_TOKEN = re.compile(r"(?=.*\d)[\w.~+/=|:-]{12,8000}")
_JWT = re.compile(r"(?<![\w-])eyJ[\w-]{8,2000}\.[\w-]{8,6000}\.[\w-]{8,2000}")
_TIMESTAMP_OR_URL = re.compile(r"[\d.:+TZ-]+|https?://.*")  # often stored next to tokens
_MAX_DEPTH = 20


class SecretLinks:
    """Redacts the secrets in URLs before they are queued, and restores them before they are fetched.

    A location is an origin plus the text that precedes a secret in its URLs, such as `sid=`.
    """

    def __init__(
        self,
        secrets: Secrets,
        seeds: Iterable[str],
        get_cookies: Callable[[str], dict[str, str]],
        save_cookie_names: Callable[[str], object],
    ) -> None:
        self._secrets, self._seeds = secrets, set(seeds)
        self._seed_directories = {seed.partition("?")[0].rpartition("/")[0] for seed in self._seeds}
        self._get_cookies, self._save_cookie_names = get_cookies, save_cookie_names
        self._last_values: FIFOCache[str, str] = FIFOCache(_MAX_LOCATIONS)
        self._cookie_names: FIFOCache[str, str] = FIFOCache(_MAX_LOCATIONS)

    def load_cookie_names(self, serialized: str | None) -> None:
        """Load the cookie name of each location, as any run or process passed it to `save_cookie_names`."""
        stored = json.loads(serialized or "{}")
        self._cookie_names.update(
            {location: stored[location] for location in stored.keys() - self._cookie_names.keys()}
        )
        if self._cookie_names.keys() - stored.keys():  # another process overwrote this one's entries
            self._save_cookie_names(json.dumps(dict(self._cookie_names)))

    def redact_links(self, links: list[Link]) -> list[Link]:
        if not self._secrets:
            return links
        joined_urls = "\n".join(link.url for link in links)
        if _MARKER not in joined_urls and not self._secrets.occurs_in(joined_urls.encode()):
            return links
        return [replace(link, url=self.redact_url(link.url)) for link in links]

    def redact_url(self, url: str) -> str:
        if not self._secrets or url in self._seeds:
            return url
        if self.restore_url(url) != url:  # a literal REDACTED must not be replaced with the secret
            url = url.replace(_MARKER, _MARKER.replace("R", "%52"))
        prefix = self._get_public_prefix(url)
        pieces = self._secrets.split_at_secrets(url[len(prefix) :])
        segments = [prefix + pieces[0], *pieces[2::2]]
        for segment, value in zip(segments, pieces[1::2], strict=False):
            self._record_secret(url, _make_location_key(url, segment.rpartition(_MARKER)[2]), value)
        return _MARKER.join(segments)

    def restore_url(self, url: str) -> str:
        """Returns the URL to fetch. A secret that was a cookie's value gets that cookie's current value."""
        *segments, end = url.split(_MARKER)
        return "".join(text + self._get_secret(url, _make_location_key(url, text)) for text in segments) + end

    def _get_public_prefix(self, url: str) -> str:
        """The origin and the seed's directory determine the scope, so they are never redacted."""
        ends = (match.start() for match in re.finditer("/", url[:2000]))
        directories = [url[:end] for end in ends if url[:end] in self._seed_directories]
        return directories[-1] if directories else urls.split_url(url).origin

    def _record_secret(self, url: str, location: str, value: str) -> None:
        self._last_values[location] = value
        cookies = self._get_cookies(url)
        name = next((name for name in cookies if _matches_cookie(cookies[name], value)), None)
        if name and self._cookie_names.get(location) != name:
            self._cookie_names[location] = name
            self._save_cookie_names(json.dumps(dict(self._cookie_names)))

    def _get_secret(self, url: str, location: str) -> str:
        last_value = self._last_values.get(location, _MARKER)
        cookie_value = self._get_cookies(url).get(self._cookie_names.get(location, ""))
        if cookie_value is None or _matches_cookie(cookie_value, last_value):
            return last_value
        return quote(unquote(cookie_value.strip('"')), safe="")


def _make_location_key(url: str, preceding_text: str) -> str:
    parameter = re.split("[?&;]", preceding_text)[-1]
    return f"{urls.split_url(url).origin} {'/'.join(parameter.split('/')[-2:])}"


def _matches_cookie(cookie: str, value: str) -> bool:
    return unquote(cookie.strip('"')) == unquote(value)


def find_storage_tokens(state: LoginState) -> set[str]:
    """Returns the tokens in local storage and IndexedDB. The other stored values are not secrets."""
    tokens: set[str] = set()
    for origin in state["origins"]:
        entries = {entry["name"]: entry["value"] for entry in origin.get("localStorage", [])}
        tokens.update(_find_tokens([entries, origin.get("indexedDB")], "", _MAX_DEPTH))
    return tokens


def _find_tokens(value: object, name: str, depth: int) -> Iterator[str]:
    if isinstance(value, str) and value.startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, str):
        yield from _JWT.findall(value)
        token = value.removeprefix("Bearer ")
        if _SECRET_NAME.search(name) and _TOKEN.fullmatch(token) and not _TIMESTAMP_OR_URL.fullmatch(token):
            yield token
    elif depth and isinstance(value, dict):
        for key, child in value.items():
            yield from _find_tokens(child, name if key == "value" else key, depth - 1)
    elif depth and isinstance(value, list):
        for child in value:
            yield from _find_tokens(child, name, depth - 1)

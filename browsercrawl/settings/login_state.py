"""Reads saved logins: cookies.txt files and Playwright's storage state."""

import re
from pathlib import Path
from time import time
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import BaseModel, Field, ValidationError

from browsercrawl.errors import UsageError
from browsercrawl.settings.files import decode_text, read_file, strip_code_fences
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls

LoginState = dict[str, Any]
"""Cookies and the storage of each origin, in Playwright's format."""

_MAX_COOKIE_BYTES = 4096
_MAX_EXPIRY = 253_402_300_799  # of the year 9999; Playwright takes no later one
_MIN_SESSION_ID_LENGTH = 20
_HTTP_ONLY = "#HttpOnly_"
# Tabs separate the columns, but they turn into spaces when a file is pasted.
_COOKIE_LINE = re.compile(
    r"(?P<domain>[^\s,;\"]+?)(:\d+)?\s+(?P<subdomains>true|false)\s+(?P<path>/[^\t]*?)\s+(?P<secure>true|false)"
    r"(\s+(?P<expires>-?\d{1,20}(\.\d+)?)(\t| +)|\t\t)(?P<name>[^\t]*?(?=\t)|\S*)\s*(?P<value>[^\t]*)",
    re.IGNORECASE,
)


class _Cookie(BaseModel):
    name: str
    value: str
    domain: str
    path: str = "/"
    expires: float = -1
    http_only: bool = Field(False, alias="httpOnly")
    secure: bool = False
    same_site: Literal["Strict", "Lax", "None"] | None = Field(None, alias="sameSite")
    partition_key: str | None = Field(None, alias="partitionKey")


class _StorageEntry(BaseModel):
    name: str
    value: str


class _Origin(BaseModel):
    origin: str = Field(pattern="^https?://")
    local_storage: list[_StorageEntry] = Field([], alias="localStorage")
    indexed_db: list[dict[str, Any]] | None = Field(None, alias="indexedDB")


class _StorageState(BaseModel):
    cookies: list[_Cookie]
    origins: list[_Origin] = []


def read_login_state(settings: Settings) -> LoginState:
    """Merge the job's `cookies` and `storage_state` files, dropping expired cookies."""
    states = [read_cookies_txt(settings.cookies)] if settings.cookies else []
    states += [read_storage_state(settings.storage_state)] if settings.storage_state else []
    cookies = [
        cookie for state in states for cookie in state["cookies"] if not 0 < cookie["expires"] < time()
    ]
    origins = [origin for state in states for origin in state["origins"]]
    if states and not (cookies or origins or settings.logins):
        raise UsageError(
            f"{settings.storage_state or settings.cookies} has no cookie that is still valid. "
            "Log in again, and save a new file."
        )
    _check_seeds_for_session_ids(settings, cookies)
    return {"cookies": cookies, "origins": origins}


def _check_seeds_for_session_ids(settings: Settings, cookies: list[dict[str, Any]]) -> None:
    """Seeds are stored unredacted, so they must not contain a session ID."""
    names = {
        cookie["value"]: cookie["name"]
        for cookie in cookies
        if len(cookie["value"]) >= _MIN_SESSION_ID_LENGTH
    }
    for number, seed in enumerate(settings.seeds if names else [], 1):
        for value in re.findall("=([^&;#?]+)", seed.url):
            if name := names.get(value) or names.get(unquote(value)):
                raise UsageError(
                    f"Seed {number} contains the value of the cookie `{name}`, which is a secret. "
                    "Remove that parameter from its URL."
                )


def read_cookies_txt(path: Path) -> LoginState:
    """Error messages give a line's number but never its content, which is secret."""
    text = strip_code_fences(decode_text(read_file(path, "cookie file")))
    if text.lstrip().startswith(("{", "[")):
        raise UsageError(
            f"{path} is JSON, not a cookies.txt. Export the cookies in Netscape format or, if Playwright or "
            "`browsercrawl login` saved it, give it as `storage_state`."
        )
    cookies = {}
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
        columns = line.removeprefix(_HTTP_ONLY)
        if not columns or columns.startswith("#"):
            continue
        if not (match := _COOKIE_LINE.fullmatch(columns[: 4 * _MAX_COOKIE_BYTES])):
            raise UsageError(
                f"Line {number} of {path} is not a cookie. Each line has seven columns, separated by tabs: "
                "domain, TRUE or FALSE, path, TRUE or FALSE, expiry, name and value."
            )
        domain = match["domain"]
        cookie = _Cookie(
            name=match["name"],
            value=match["value"],
            domain=f".{domain.lstrip('.')}" if match["subdomains"].lower() == "true" else domain,
            path=match["path"],
            expires=float(match["expires"] or 0),
            httpOnly=line != columns,
            secure=match["secure"].lower() == "true",
        )
        cookies[f"line {number} of {path}"] = cookie
    return {"cookies": _normalize_cookies(cookies), "origins": []}


def read_storage_state(path: Path) -> LoginState:
    try:
        state = _StorageState.model_validate_json(decode_text(read_file(path, "saved login")))
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(map(str, first["loc"]))
        raise UsageError(
            f"{path} is not a storage state file ({f'{location}: ' if location else ''}{first['msg']}). "
            "Make one with `browsercrawl login` or, if it is a cookies.txt, give it as `cookies`."
        ) from None
    cookies = {f"cookie {number} of {path}": cookie for number, cookie in enumerate(state.cookies, 1)}
    return {
        "cookies": _normalize_cookies(cookies),
        "origins": [_dump_model(origin) for origin in state.origins],
    }


def _normalize_cookies(cookies: dict[str, _Cookie]) -> list[dict[str, Any]]:
    """Validate each cookie: if one is invalid, Chromium rejects them all without naming it."""
    for location, cookie in cookies.items():
        url = urls.normalize_url(f"http://{cookie.domain.lstrip('.')}/")
        if not url or "/" in cookie.domain:
            raise UsageError(f"The domain in {location} is not a host name. Correct or remove that cookie.")
        host, pair, name = urls.split_url(url).host, cookie.name + cookie.value, cookie.name.lower()
        if re.search(r"[\0-\x1f\x7f;\ufffd]", pair) or "=" in name or len(pair.encode()) > _MAX_COOKIE_BYTES:
            raise UsageError(
                f"Browsers reject {location}: it is over {_MAX_COOKIE_BYTES:,} bytes, or has a semicolon, "
                "a control character or a character that is not valid UTF-8. Correct or remove that cookie."
            )
        is_host_only = name.startswith("__host-") or urls.is_ip_address(host)
        cookie.domain = f".{host}" if cookie.domain.startswith(".") and not is_host_only else host
        cookie.path = "/" if name.startswith("__host-") else cookie.path
        cookie.secure |= name.startswith(("__host-", "__secure-"))
        cookie.expires = min(cookie.expires, _MAX_EXPIRY) if cookie.expires > 0 else -1
    return [_dump_model(cookie) for cookie in cookies.values() if cookie.name]


def _dump_model(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(by_alias=True, exclude_none=True)

"""Detects a login's secrets in its traffic. It runs after the addons that set request headers."""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from mitmproxy import http

from browsercrawl.model import parse_media_type
from browsercrawl.proxy.flow import Flow, parse_request_cookies
from browsercrawl.request_log import Initiator
from browsercrawl.util import urls
from browsercrawl.util.redaction import Secrets
from browsercrawl.util.redaction.classification import (
    find_json_tokens,
    has_credential_name,
    is_credential_field,
    is_distinctive,
    list_cookie_tokens,
    looks_random,
)
from browsercrawl.warc.decoding import DecodingError, decode_chunks

_MAX_EAGER_COOKIES = 100  # a whole browser's export has thousands; those count once they are used
_MAX_INSPECTED_BYTES = 8 << 20
_INSPECTED_MEDIA_TYPE = re.compile(r".*(json|html|urlencoded)|text/(plain|event-stream|x-component)|")
_PASSWORD_SCHEMES = ("basic", "digest", "ntlm", "negotiate")


class SecretDetection:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._has_login = False
        self._preference_cookie_names: set[str] = set()

    def add_login(self, cookies: Sequence[Mapping[str, Any]]) -> None:
        self._has_login = True
        self._secrets.cookie_names.update(cookie["name"] for cookie in cookies)
        credentials = [
            cookie
            for cookie in cookies
            if _is_session_cookie(cookie["name"], cookie["value"], cookie.get("httpOnly", False))
        ]
        for cookie in credentials or cookies:  # with no evidence for any, each may be the credential
            self._secrets.session_cookie_names.add(cookie["name"])
            if len(cookies) <= _MAX_EAGER_COOKIES:
                self._add_tokens(list_cookie_tokens(cookie["value"]))

    def request(self, flow: Flow) -> None:
        authorization = flow.request.headers.get("authorization", "")
        if flow.initiator is Initiator.USER and authorization.lower().startswith(_PASSWORD_SCHEMES):
            self._has_login = True  # the password was typed into the browser's own dialog
            self._secrets.add(authorization.partition(" ")[2])
        if not self._is_logged_in(flow):
            return
        cookies = parse_request_cookies(flow.request)
        if any(name in self._secrets.cookie_names for name, _ in cookies):
            flow.has_login_cookie = True
        for name, value in cookies:
            # A script may have set the cookie, so that no Set-Cookie header announced it.
            is_new_credential = _is_first_party(flow) and has_credential_name(name) and looks_random(value)
            if name in self._secrets.session_cookie_names or is_new_credential:
                self._add_session_cookie(name, value)
        self._inspect_headers(flow, flow.request.headers)
        self._inspect_parameters(flow, flow.exchange.url)
        self._inspect_body(flow, flow.request.headers, [flow.request.raw_content or b""])
        self._persist_tokens(flow)

    def responseheaders(self, flow: Flow) -> None:
        if not self._is_logged_in(flow) or flow.exchange.from_cache:
            return
        headers = flow.received_response.headers
        for line in headers.get_all("set-cookie"):
            self._inspect_set_cookie(flow, line)
        self._inspect_headers(flow, headers)
        self._inspect_parameters(flow, headers.get("location", ""))
        self._persist_tokens(flow)
        if _INSPECTED_MEDIA_TYPE.fullmatch(_get_media_type(headers)):
            body = bytearray()
            flow.on_data.append(lambda data: body.extend(data[: _MAX_INSPECTED_BYTES - len(body)]))
            flow.on_close.append(partial(self._inspect_response_body, headers.copy(), body))

    def websocket_message(self, flow: Flow) -> None:
        if self._is_logged_in(flow) and flow.websocket:
            content = flow.websocket.messages[-1].content
            self._add_tokens(find_json_tokens(content, allow_generic_name=_is_first_party(flow)))
            self._persist_tokens(flow)

    def _is_logged_in(self, flow: Flow) -> bool:
        """Tokens that a site issues to an anonymous crawl are public."""
        return self._has_login or flow.settings.logged_in

    def _inspect_set_cookie(self, flow: Flow, line: str) -> None:
        pair, *attributes = map(str.strip, line.split(";"))
        name, _, value = map(str.strip, pair.partition("="))
        is_http_only = "httponly" in map(str.lower, attributes)
        is_login_step = not flow.session.request_log.should_record and has_credential_name(name)
        if flow.initiator is Initiator.USER:  # any response may complete a manual login
            is_login_step = is_http_only or has_credential_name(name) or _is_first_party(flow)
        if not (name and (flow.uses_login or is_login_step or name in self._secrets.cookie_names)):
            return
        self._secrets.cookie_names.add(name)
        if (
            not has_credential_name(name)
            and _echoes_request(flow, value)
            and not self._is_known_secret(value)
        ):
            self._preference_cookie_names.add(name)
            self._secrets.session_cookie_names.discard(name)
        elif name in self._secrets.session_cookie_names or (
            name not in self._preference_cookie_names and _is_session_cookie(name, value, is_http_only)
        ):
            self._add_session_cookie(name, value)

    def _is_known_secret(self, value: str) -> bool:
        return self._secrets.occurs_in(value.encode(errors="replace"))

    def _add_session_cookie(self, name: str, value: str) -> None:
        self._secrets.cookie_names.add(name)
        self._secrets.session_cookie_names.add(name)
        self._add_tokens(list_cookie_tokens(value))

    def _inspect_headers(self, flow: Flow, headers: http.Headers) -> None:
        for name, header_value in headers.items(multi=True):  # type: ignore[no-untyped-call]
            scheme, _, value = header_value.rpartition(" ")
            if name.lower() != "authorization":
                # Keys for third-party services, such as maps, are published in the site's scripts.
                is_public_key = name.lower().endswith("key") and not _is_first_party(flow)
                if not is_public_key and is_credential_field(name, value, allow_generic_name=True):
                    self._secrets.add_token(value)
            elif not header_value.lower().startswith(_PASSWORD_SCHEMES):
                self._add_tokens(list_cookie_tokens(value))
            elif scheme.lower() == "basic" and is_distinctive(value):
                self._secrets.add(value)

    def _inspect_parameters(self, flow: Flow, url_or_form: str) -> None:
        if "=" in url_or_form and _is_first_party(flow):
            self._add_tokens(
                value.replace(" ", "+")
                for name, value in parse_qsl(re.sub("[?#]", "&", url_or_form))
                if is_credential_field(name, value.replace(" ", "+"), allow_generic_name=False)
            )

    def _inspect_response_body(self, headers: http.Headers, body: bytearray, flow: Flow) -> None:
        self._inspect_body(flow, headers, [bytes(body)])
        self._persist_tokens(flow)

    def _inspect_body(self, flow: Flow, headers: http.Headers, chunks: list[bytes]) -> None:
        media_type, body = _get_media_type(headers), bytearray()
        if not _INSPECTED_MEDIA_TYPE.fullmatch(media_type):
            return
        with suppress(DecodingError):  # the bytes before the error are still inspected
            for chunk in decode_chunks(chunks, headers.get("content-encoding", "")):
                body += chunk[: _MAX_INSPECTED_BYTES - len(body)]
                if len(body) == _MAX_INSPECTED_BYTES:
                    break
        if media_type.endswith("urlencoded"):
            self._inspect_parameters(flow, body.decode(errors="replace"))
        # In HTML, a member that is only called `token` is usually a CSRF token or a widget's public key.
        allow_generic_name = _is_first_party(flow) and not media_type.endswith("html")
        self._add_tokens(find_json_tokens(bytes(body), allow_generic_name=allow_generic_name))

    def _add_tokens(self, tokens: Iterable[str]) -> None:
        for token in tokens:
            self._secrets.add_token(token)

    def _persist_tokens(self, flow: Flow) -> None:
        """As one of the page's writes, so that no finished page has records with an unpersisted token."""
        if self._secrets.has_unsaved_tokens:
            flow.session.schedule_write(asyncio.to_thread(self._secrets.save_tokens))


def _is_session_cookie(name: str, value: str, is_http_only: bool) -> bool:
    return is_distinctive(value) and (is_http_only or has_credential_name(name) or looks_random(value))


def _echoes_request(flow: Flow, cookie_value: str) -> bool:
    """A value that the client sent, such as the ID of the viewed product, was not issued by the server."""
    request, value = flow.request, unquote(cookie_value.strip('"'))
    body = (request.raw_content or b"")[:_MAX_INSPECTED_BYTES].decode(errors="replace")
    sent = (flow.exchange.url, request.headers.get("referer", ""), body)
    return is_distinctive(value) and any(value in unquote(text) for text in sent)


def _is_first_party(flow: Flow) -> bool:
    hosts = (urls.split_url(url).host for url in (flow.exchange.url, flow.session.request_log.url))
    return flow.uses_login or len(set(map(urls.get_registered_domain, hosts))) == 1


def _get_media_type(headers: http.Headers) -> str:
    return parse_media_type(headers.get("content-type", ""))

"""Authentication and origin checks. They apply to every request, so a new route is protected by default."""

import base64
import json
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from time import monotonic
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from browsercrawl.console.submission import Problem

ADMIN_VARIABLE = "BROWSERCRAWL_ADMIN"
PUBLIC_PATHS = ("/login", "/health")
SESSION_SECONDS = 12 * 3600
MAX_FAILED_LOGINS, LOCKOUT_SECONDS = 10, 300
LOCKOUT_MESSAGE = f"Too many failed logins. Try again in {LOCKOUT_SECONDS // 60} minutes."
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class AuthMiddleware:
    """Runs only on the event loop, so concurrent login attempts cannot exceed MAX_FAILED_LOGINS."""

    def __init__(self, admin_credentials: str, allowed_hosts: set[str]) -> None:
        self._admin_credentials, self._allowed_hosts = admin_credentials.encode(), allowed_hosts
        self._session_expiry_times: dict[str, float] = {}
        self._failed_logins: list[tuple[float, str]] = []

    async def __call__(
        self, request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = self._get_rejection(request) or await call_next(request)
        for name, value in _SECURITY_HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    def is_locked_out(self, request: Request) -> bool:
        self._failed_logins = [
            attempt for attempt in self._failed_logins if attempt[0] > monotonic() - LOCKOUT_SECONDS
        ]
        return (
            sum(client == _get_client_address(request) for _, client in self._failed_logins)
            >= MAX_FAILED_LOGINS
        )

    def check_credentials(self, request: Request, credentials: bytes) -> bool:
        if self.is_locked_out(request):
            return False
        if not (is_valid := secrets.compare_digest(credentials, self._admin_credentials)):
            self._failed_logins.append((monotonic(), _get_client_address(request)))
        return is_valid

    def create_session(self, request: Request, response: Response) -> None:
        token = secrets.token_urlsafe(32)
        self._session_expiry_times[token] = monotonic() + SESSION_SECONDS
        is_secure = request.headers.get("origin", str(request.url)).startswith("https:")
        response.set_cookie(
            _get_cookie_name(request), token, httponly=True, samesite="strict", secure=is_secure
        )

    def delete_session(self, request: Request) -> None:
        self._session_expiry_times.pop(request.cookies.get(_get_cookie_name(request), ""), None)

    def _get_rejection(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "").lower()
        if (host if host.endswith("]") else host.rsplit(":", 1)[0]) not in self._allowed_hosts:
            return build_error_response(
                400, [Problem("Unknown Host header. Allow this host name with `serve --name`.")]
            )
        has_session = (
            self._session_expiry_times.get(request.cookies.get(_get_cookie_name(request), ""), 0)
            > monotonic()
        )
        if request.method not in ("GET", "HEAD"):
            # Browsers send Origin with every write request. API clients send neither Origin nor a session.
            origin = headers.get("origin")
            if origin not in (f"http://{host}", f"https://{host}") and (origin is not None or has_session):
                return build_error_response(403, [Problem("Cross-origin write requests are not allowed.")])
        if has_session or path in PUBLIC_PATHS:
            return None
        is_browser = "sec-fetch-mode" in headers
        scheme, _, encoded = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            if self.is_locked_out(request):
                return build_error_response(
                    429, [Problem(LOCKOUT_MESSAGE)], {"Retry-After": str(LOCKOUT_SECONDS)}
                )
            if self.check_credentials(request, _decode_base64(encoded)):
                return None
        if request.method == "GET" and "text/html" in headers.get("accept", ""):
            return RedirectResponse(f"/login?{urlencode({'next': path})}", 303)
        challenge = {} if is_browser else {"WWW-Authenticate": 'Basic realm="browsercrawl", charset="UTF-8"'}
        return build_error_response(401, [Problem("Sign in, or use HTTP Basic.")], challenge)


def build_error_response(
    status: int, problems: list[Problem], headers: dict[str, str] | None = None
) -> Response:
    """The JSON is ASCII-only, because a message may quote a lone surrogate, which UTF-8 cannot encode."""
    return Response(json.dumps({"problems": [*map(asdict, problems)]}), status, headers, "application/json")


def _get_cookie_name(request: Request) -> str:
    return f"browsercrawl-{request.scope['server'][1]}"  # the port distinguishes consoles on one host


def _get_client_address(request: Request) -> str:
    return request.client.host if request.client else ""


def _decode_base64(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        return b""

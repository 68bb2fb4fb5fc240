"""A site on a MockServer with a login form, revocable sessions and protected pages."""

import gzip
import io
import secrets
import zipfile
from base64 import b64encode
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import parse_qs, quote, quote_plus

from tests.support.mock_server import HTML, PIXEL, MockServer

PASSWORD = "correct h0rse&staple/ü"
LOGIN_FORM = """<!doctype html><title>Sign in</title>
<form action=/newsletter method=post><input name=email><button>Subscribe</button></form>
<form action=/door method=post>{error_message}
  <input type=hidden name=csrf value=4711><input name=email><input type=password name=password>
  <input type=checkbox name=remember><button>Enter</button>
</form>"""
_LOGOUT_CONTROLS = """<a href=/members/logout>Leave</a> <a href=/members/bye>Sign out</a>
<button onclick="fetch('/members/end')">Log out</button>"""


class LoginSite:
    def __init__(self, server: MockServer) -> None:
        self.server, self.seed = server, server.url("/members/")
        self.valid_sessions: set[str] = set()
        self.issued_sessions: list[str] = []
        self.logins = 0
        server.routes["/door"] = self._handle_login
        for path in ("/members/logout", "/members/bye", "/members/end"):
            server.routes[path] = self._handle_logout
        server.add_response("/newsletter", "Thank you")
        server.add_response("/gate", LOGIN_FORM.format(error_message=""))
        server.redirect("/bounce", "/door")

    def job(self, password=PASSWORD, **login_options) -> dict:
        fields = {"email": "ann@example.org", "password": password, "remember": "on"}
        return {"logins": [{"url": self.server.url("/door"), "fields": fields, **login_options}]}

    def create_session(self) -> str:
        self.issued_sessions.append(session := "s1" + secrets.token_hex(12))
        self.valid_sessions.add(session)
        return session

    def write_cookies_txt(self, path: Path) -> Path:
        path.write_text(f"#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\t{self.create_session()}\n")
        return path

    def get_session(self, handler) -> str | None:
        cookie = SimpleCookie(handler.headers.get("Cookie", "")).get("sid")
        return cookie.value if cookie and cookie.value in self.valid_sessions else None

    def add_protected_route(self, name: str, respond, denial_type="redirect") -> str:
        """Serve `/members/NAME` with `respond(handler, session)`, or by `denial_type` without a session."""

        def route(handler):
            if session := self.get_session(handler):
                respond(handler, session)
            else:
                self.deny_access(handler, denial_type)

        self.server.routes[f"/members/{name}"] = route
        return self.seed + name

    def page(self, name: str, body="", denial_type="redirect") -> str:
        """Add a protected page. `{sid}` in `body` is replaced with the session id."""
        return self.add_protected_route(
            name, lambda handler, sid: handler.reply(self.html(name, body.replace("{sid}", sid))), denial_type
        )

    def image(self, name: str) -> str:
        return self.add_protected_route(
            name, lambda handler, _: handler.reply(PIXEL + name.encode(), "image/png"), "401"
        )

    def html(self, name: str, body="") -> str:
        head = f"<!doctype html><title>Members: {name}</title>"
        return f"{head}<body><p>For members only</p>{body}{_LOGOUT_CONTROLS}"

    def deny_access(self, handler, denial_type: str) -> None:
        if denial_type in ("401", "403"):
            handler.reply("No entry", status=int(denial_type))
        elif denial_type == "form":
            handler.reply(LOGIN_FORM.format(error_message=""))
        elif denial_type == "teaser":
            handler.reply("<title>Teaser</title><p>The first lines.</p><a href=/door>Sign in</a>")
        elif denial_type == "refresh":
            handler.reply("<meta http-equiv=refresh content='0; url=/account/login'>")
        else:
            targets = {
                "redirect": f"/door?next={quote(handler.path)}",
                "named": "/account/login",
                "hops": "/bounce",
            }
            handler.reply("", status=302, headers={"Location": targets.get(denial_type, "/gate")})

    def _handle_logout(self, handler) -> None:
        self.valid_sessions.clear()
        handler.reply("Goodbye")

    def _handle_login(self, handler) -> None:
        if handler.command == "GET":
            return handler.reply(LOGIN_FORM.format(error_message=""))
        self.logins += 1
        expected = {"csrf": "4711", "email": "ann@example.org", "password": PASSWORD, "remember": "on"}
        if {name: value for name, (value,) in parse_qs(handler.body.decode()).items()} != expected:
            return handler.reply(LOGIN_FORM.format(error_message="<p>That password is incorrect.</p>"), HTML)
        cookie = f"sid={self.create_session()}; Path=/; HttpOnly"
        return handler.reply("", status=303, headers={"Location": "/members/", "Set-Cookie": cookie})


def unpack_recursively(name: str, data: bytes):
    """Yield (name, data), and the same for each gzip or ZIP member nested in `data`."""
    yield name, data
    if data.startswith(b"\x1f\x8b"):
        yield from unpack_recursively(f"{name} unzipped", gzip.decompress(data))
    elif data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as package:
            for member in package.namelist():
                yield from unpack_recursively(f"{name}/{member}", package.read(member))


def contains_any_secret(data: bytes, values: list[str]) -> bool:
    def get_encodings(value):
        return value.encode(), quote(value).encode(), quote_plus(value).encode(), b64encode(value.encode())

    return any(encoded in data for value in values for encoded in get_encodings(value))

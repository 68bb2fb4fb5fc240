"""HTTP Basic, Digest and NTLM authentication with the job's credentials.

A password is sent only after a challenge from its own host and realm. Only the final exchange is recorded.
"""

import hashlib
import re
import struct
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from secrets import token_hex

from browsercrawl.proxy.flow import Flow, get_server_origin
from browsercrawl.settings.model import Settings
from browsercrawl.settings.sections import Credential
from browsercrawl.util import urls

_CHALLENGE_ELEMENT = re.compile(r'([\w-]+)\s*=\s*("(?:\\.|[^"\\])*"|[^\s,=]+)|(,)|([\w.~+/-]+=*)')
_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}


@dataclass
class Challenge:
    scheme: str
    token: str = ""
    parameters: dict[str, str] = field(default_factory=dict)


def parse_challenges(header: str) -> list[Challenge]:
    challenges: list[Challenge] = []
    after_comma = True
    for name, value, comma, word in _CHALLENGE_ELEMENT.findall(header):
        if word and after_comma:
            challenges.append(Challenge(word.lower()))
        elif word and challenges:
            challenges[-1].token = word
        elif name and challenges:
            unquoted = re.sub(r"\\(.)", r"\1", value[1:-1]) if value[0] == '"' else value
            challenges[-1].parameters[name.lower()] = unquoted
        after_comma = bool(comma)
    return challenges


class HttpAuthentication:
    def __init__(self, settings: Settings) -> None:
        self._credentials_by_origin: dict[str, list[Credential]] = {}
        self._authorizations: dict[Flow, Iterator[str]] = {}
        seed_origins = {urls.split_url(seed.url).origin for seed in settings.seeds if settings.credentials}
        for credential in settings.credentials:
            http, https = (_make_origin(scheme, credential.host) for scheme in ("http", "https"))
            # If all seeds of a host use HTTPS, a downgrade to HTTP must not obtain its password.
            for origin in [https] if https in seed_origins and http not in seed_origins else [http, https]:
                self._credentials_by_origin.setdefault(origin, []).append(credential)

    def has_credentials(self, origin: str) -> bool:
        """Requests to such an origin use HTTP/1.1, since NTLM authenticates a connection."""
        return origin in self._credentials_by_origin

    def responseheaders(self, flow: Flow) -> None:
        if flow.received_response.status_code != 401 or flow.exchange.from_cache:
            return
        if flow not in self._authorizations:
            self._authorizations[flow] = self._generate_authorizations(flow)
            flow.on_close.append(self._authorizations.pop)
        if authorization := next(self._authorizations[flow], None):
            flow.request.headers["Authorization"] = authorization
            flow.should_resend = flow.is_authenticated = True

    def _generate_authorizations(self, flow: Flow) -> Iterator[str]:
        """An Authorization value for each 401 in turn. Only the best scheme is tried, to avoid lockouts."""
        credentials = self._credentials_by_origin.get(
            get_server_origin(flow.request.scheme, flow.server_conn), []
        )
        challenges = _get_challenges(flow)
        for scheme, authenticate in _SCHEMES.items():
            for challenge in filter(_is_supported_challenge, challenges):
                realm_matches = [
                    credential
                    for credential in credentials
                    if credential.realm == challenge.parameters.get("realm")
                ]
                candidates = realm_matches or [
                    credential for credential in credentials if not credential.realm
                ]
                if challenge.scheme == scheme and candidates:
                    return authenticate(candidates[0], challenge, flow)
        return iter(())


def _make_origin(scheme: str, host: str) -> str:
    return urls.split_url(urls.normalize_url(f"{scheme}://{host}/") or "").origin


def _get_challenges(flow: Flow) -> list[Challenge]:
    return parse_challenges(flow.received_response.headers.get("www-authenticate", ""))


def _is_supported_challenge(challenge: Challenge) -> bool:
    algorithm = challenge.parameters.get("algorithm", "MD5").upper().removesuffix("-SESS")
    return algorithm in _HASHES and "auth" in re.split(r"[\s,]+", challenge.parameters.get("qop", "auth"))


def _authenticate_basic(credential: Credential, _challenge: Challenge, _flow: Flow) -> Iterator[str]:
    yield (
        "Basic "
        + b64encode(f"{credential.username}:{credential.password.get_secret_value()}".encode()).decode()
    )


def _authenticate_digest(credential: Credential, challenge: Challenge, flow: Flow) -> Iterator[str]:
    parameters, cnonce = challenge.parameters, token_hex(16)
    algorithm, realm, nonce = (
        parameters.get("algorithm", "MD5"),
        parameters.get("realm", ""),
        parameters.get("nonce", ""),
    )

    def compute_hash(*parts: str) -> str:
        name = _HASHES[algorithm.upper().removesuffix("-SESS")]
        return hashlib.new(name, ":".join(parts).encode(errors="surrogateescape")).hexdigest()

    key = compute_hash(credential.username, realm, credential.password.get_secret_value())
    if algorithm.upper().endswith("-SESS"):
        key = compute_hash(key, nonce, cnonce)
    protection = ["00000001", cnonce, "auth"] if "qop" in parameters else []
    quoted = {"username": credential.username, "realm": realm, "nonce": nonce, "uri": flow.request.path}
    quoted["response"] = compute_hash(
        key, nonce, *protection, compute_hash(flow.request.method, flow.request.path)
    )
    if "opaque" in parameters:
        quoted["opaque"] = parameters["opaque"]
    fields = [name + '="' + re.sub(r'["\\]', r"\\\g<0>", value) + '"' for name, value in quoted.items()]
    if protection:
        fields += ["qop=auth", "nc=00000001", f'cnonce="{cnonce}"']
    yield "Digest " + ", ".join([*fields, f"algorithm={algorithm}"])


def _authenticate_ntlm(credential: Credential, challenge: Challenge, flow: Flow) -> Iterator[str]:
    import spnego  # few crawls need it

    password = credential.password.get_secret_value()
    scheme = "NTLM" if challenge.scheme == "ntlm" else "Negotiate"
    options = spnego.NegotiateOptions.use_ntlm
    client = spnego.client(
        credential.username, password, flow.request.host, "HTTP", protocol="ntlm", options=options
    )
    yield f"{scheme} {b64encode(client.step() or b'').decode()}"
    for reply in _get_challenges(flow):
        if reply.scheme == challenge.scheme and reply.token:
            try:
                proof = client.step(b64decode(reply.token))
            except ValueError, struct.error, spnego.exceptions.SpnegoError:
                return  # the 401 is the final response
            yield f"{scheme} {b64encode(proof or b'').decode()}"
            return


_SCHEMES: dict[str, Callable[[Credential, Challenge, Flow], Iterator[str]]] = {
    "digest": _authenticate_digest,
    "ntlm": _authenticate_ntlm,
    "negotiate": _authenticate_ntlm,
    "basic": _authenticate_basic,
}

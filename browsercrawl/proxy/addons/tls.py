"""TLS with the browser and with origins. Verifies and archives each origin's certificate chain."""

import json
import ssl
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from hashlib import sha256
from ipaddress import ip_address
from pathlib import Path
from secrets import token_hex
from typing import Any
from weakref import WeakKeyDictionary

import certifi
from cachetools import FIFOCache
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from mitmproxy.connection import Connection
from mitmproxy.tls import TlsData
from OpenSSL import SSL, crypto

from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.errors import UsageError
from browsercrawl.proxy.certificates import IssuerFetcher, use_client_certificate
from browsercrawl.proxy.flow import Flow, get_server_origin
from browsercrawl.settings.model import Settings
from browsercrawl.settings.sections import ClientCertificate
from browsercrawl.util import urls

CERTIFICATE_FIELD = "Browsercrawl-Certificate"
# The suites that Chromium offers below TLS 1.3, from OpenSSL's names to IANA's. Those of 1.3 are the same.
CIPHER_SUITES = {
    "ECDHE-ECDSA-AES128-GCM-SHA256": "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "ECDHE-RSA-AES128-GCM-SHA256": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "ECDHE-ECDSA-AES256-GCM-SHA384": "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "ECDHE-RSA-AES256-GCM-SHA384": "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "ECDHE-ECDSA-CHACHA20-POLY1305": "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    "ECDHE-RSA-CHACHA20-POLY1305": "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
    "ECDHE-RSA-AES128-SHA": "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "ECDHE-RSA-AES256-SHA": "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "AES128-GCM-SHA256": "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "AES256-GCM-SHA384": "TLS_RSA_WITH_AES_256_GCM_SHA384",
    "AES128-SHA": "TLS_RSA_WITH_AES_128_CBC_SHA",
    "AES256-SHA": "TLS_RSA_WITH_AES_256_CBC_SHA",
}
_MISSING_ISSUER_CODES = (
    SSL.X509VerificationCodes.ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY,
    SSL.X509VerificationCodes.ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE,
)
# pyOpenSSL has no public way to check a host name or to read the result. mitmproxy uses these too.
_openssl: Any = SSL._lib  # type: ignore[attr-defined]
_ffi: Any = SSL._ffi  # type: ignore[attr-defined]


class BrowserTls:
    """Chromium trusts the key for any host, so one certificate is enough. The key stays in memory."""

    def __init__(self) -> None:
        key = _get_private_key()
        self._http2_origins: FIFOCache[tuple[str, int] | None, None] = FIFOCache(10_000)
        self._context = SSL.Context(SSL.TLS_SERVER_METHOD)
        self._context.use_certificate(_create_certificate(key))
        self._context.use_privatekey(key)
        self._context.set_alpn_select_callback(_select_alpn_protocol)

    def tls_established_server(self, data: TlsData) -> None:
        if data.conn.alpn == b"h2":
            self._http2_origins[data.context.server.address] = None
        elif b"h2" in data.conn.alpn_offers:
            self._http2_origins.pop(data.context.server.address, None)

    def tls_start_client(self, data: TlsData) -> None:
        """Offer HTTP/2 to the tab once the origin is known to support it.

        Given HTTP/2 for an HTTP/1 origin, mitmproxy would open a connection for each request.
        """
        data.ssl_conn = SSL.Connection(self._context)
        data.ssl_conn.set_app_data(data.context.server.address in self._http2_origins)
        data.ssl_conn.set_accept_state()


def get_spki_hash() -> str:
    """The value for Chromium's --ignore-certificate-errors-spki-list that makes it trust our proxies."""
    public_key = _get_private_key().public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return b64encode(sha256(public_key).digest()).decode()


@cache
def _get_private_key() -> ec.EllipticCurvePrivateKey:
    """One for all the proxies of a process, so that the jobs of a batch can share a Chromium."""
    return ec.generate_private_key(ec.SECP256R1())


def _select_alpn_protocol(connection: SSL.Connection, offers: list[bytes]) -> bytes:
    return b"h2" if connection.get_app_data() and b"h2" in offers else b"http/1.1"


def _create_certificate(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    name, now = x509.Name.from_rfc4514_string("CN=browsercrawl"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
    return (
        builder.not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .sign(key, hashes.SHA256())
    )


class OriginTls:
    """Verifies each origin's certificate, and archives its chain with the result."""

    def __init__(
        self,
        settings: Settings,
        archive: ArchiveWriter,
        needs_http1: Callable[[str], bool],
        issuer_fetcher: IssuerFetcher,
    ) -> None:
        self._issuer_fetcher = issuer_fetcher
        self._client_certificates = {
            _get_https_origin(entry.host): entry for entry in settings.client_certificates
        }
        self._contexts: dict[str | None, SSL.Context] = {}  # by client certificate host
        # An issuer is trusted only for the origin whose chain was verified with it. Trusting it everywhere
        # would bypass the name constraints of the certificates above it.
        self._completed_contexts: FIFOCache[str, SSL.Context] = FIFOCache(1000)
        self._settings = settings
        self._archive = archive
        self._needs_http1 = needs_http1
        self._http1_only: FIFOCache[str, None] = FIFOCache(10_000)
        self._verdicts: WeakKeyDictionary[Connection, str] = WeakKeyDictionary()
        self._archived: FIFOCache[tuple[str, str], None] = FIFOCache(10_000)

    def _get_context(self, origin: str) -> SSL.Context:
        certificate = self._client_certificates.get(origin)
        key = certificate.host if certificate else None
        if key not in self._contexts:
            self._contexts[key] = create_client_context(certificate)
            for ca_path in filter(None, [certifi.where(), self._settings.ca_file]):
                self._contexts[key].load_verify_locations(str(ca_path))
        return self._contexts[key]

    def tls_start_server(self, data: TlsData) -> None:
        assert data.conn.sni
        origin = get_server_origin("https", data.context.server)
        tls = SSL.Connection(self._completed_contexts.get(origin) or self._get_context(origin))
        tls.set_verify(SSL.VERIFY_NONE if self._settings.for_url(f"{origin}/").insecure else SSL.VERIFY_PEER)
        _enable_hostname_verification(tls, data.conn.sni)
        # A tab that opens a WebSocket offers HTTP/1.1 alone.
        offers = data.context.client.alpn_offers or [b"h2", b"http/1.1"]
        # HTTP/2 forbids the renegotiation with which some servers request a client certificate.
        is_http1 = (
            origin in self._http1_only or self._needs_http1(origin) or self._client_certificates.get(origin)
        )
        data.conn.alpn_offers = [b"http/1.1"] if is_http1 else offers
        tls.set_alpn_protos(list(data.conn.alpn_offers))
        tls.set_connect_state()
        data.ssl_conn = tls

    def http1_required(self, flow: Flow) -> None:
        self._http1_only[get_server_origin("https", flow.server_conn)] = None

    async def tls_established_server(self, data: TlsData) -> None:
        await self._archive_chain(data, accepted=True)

    async def tls_failed_server(self, data: TlsData) -> None:
        if not await self._fetch_missing_issuer(data):
            await self._archive_chain(data, accepted=False)

    async def _fetch_missing_issuer(self, data: TlsData) -> bool:
        """Whether the next handshake with the origin can succeed. `RecordingStream` then repeats it."""
        tls, origin = data.ssl_conn, get_server_origin("https", data.context.server)
        if not (tls and _openssl.SSL_get_verify_result(tls._ssl) in _MISSING_ISSUER_CODES):
            return False
        trust_store = _get_trust_store(self._get_context(origin))
        if issuer := await self._issuer_fetcher.complete_chain(_get_peer_chain(tls), trust_store):
            context = create_client_context(self._client_certificates.get(origin))
            _get_trust_store(context).add_cert(issuer)
            self._completed_contexts[origin] = context
        else:
            self._completed_contexts.pop(origin, None)  # the origin may have a new certificate
        return issuer is not None

    def responseheaders(self, flow: Flow) -> None:
        if not flow.exchange.from_cache and (verdict := self._verdicts.get(flow.server_conn)):
            flow.record_fields.append((CERTIFICATE_FIELD, verdict))

    async def _archive_chain(self, data: TlsData, *, accepted: bool) -> None:
        tls, origin = data.ssl_conn, get_server_origin("https", data.context.server)
        chain = [
            crypto.dump_certificate(crypto.FILETYPE_ASN1, certificate) for certificate in _get_peer_chain(tls)
        ]
        if not (tls and chain):
            return
        code = _openssl.SSL_get_verify_result(tls._ssl)
        verify_error = _ffi.string(_openssl.X509_verify_cert_error_string(code)).decode() if code else None
        fingerprint = f"sha256:{sha256(chain[0]).hexdigest()}"
        verdict = f"{fingerprint}; untrusted: {verify_error}" if verify_error else f"{fingerprint}; trusted"
        self._verdicts[data.conn] = verdict
        if (origin, verdict) in self._archived:
            return
        self._archived[origin, verdict] = None
        report = {
            "origin": origin,
            "fingerprint": fingerprint,
            "trusted": not verify_error,
            "problem": verify_error,
            "accepted": accepted,
            "chain": [ssl.DER_cert_to_PEM_cert(certificate) for certificate in chain],
        }
        uri, content = f"urn:certificate:{origin}", json.dumps(report, indent=1).encode()
        await self._archive.write_metadata(uri, "application/json", content, datetime.now(UTC))


def create_client_context(certificate: ClientCertificate | None) -> SSL.Context:
    """A context for connections to origins, which trusts no authority yet."""
    context = SSL.Context(SSL.TLS_CLIENT_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_cipher_list(":".join(CIPHER_SUITES).encode())
    context.set_options(SSL.OP_LEGACY_SERVER_CONNECT)  # as Chromium does
    # --ca-file may hold just an intermediate.
    _get_trust_store(context).set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)
    if certificate:
        use_client_certificate(context, certificate)
    return context


def _get_https_origin(host: str) -> str:
    return urls.split_url(str(urls.normalize_url(f"https://{host}/"))).origin


def _get_trust_store(context: SSL.Context) -> crypto.X509Store:
    trust_store = context.get_cert_store()
    assert trust_store
    return trust_store


def _get_peer_chain(tls: SSL.Connection | None) -> list[crypto.X509]:
    return (tls and tls.get_peer_cert_chain()) or []


def _enable_hostname_verification(tls: SSL.Connection, host: str) -> None:
    verify_parameters = _openssl.SSL_get0_param(tls._ssl)
    flags = _openssl.X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | _openssl.X509_CHECK_FLAG_NEVER_CHECK_SUBJECT
    _openssl.X509_VERIFY_PARAM_set_hostflags(verify_parameters, flags)
    try:
        address = ip_address(host).packed
    except ValueError:
        name = host.rstrip(".").encode()
        tls.set_tlsext_host_name(name)
        # Newer OpenSSL will not check a name like `-blog-.example.org`, though a wildcard covers it.
        sibling = b"%s.%s" % (token_hex(16).encode(), name.partition(b".")[2])
        names = (name, sibling, b"unmatched.invalid")
        is_set = any(
            _openssl.X509_VERIFY_PARAM_set1_host(verify_parameters, candidate, len(candidate))
            for candidate in names
        )
        _openssl.ERR_clear_error()
    else:
        is_set = _openssl.X509_VERIFY_PARAM_set1_ip(verify_parameters, address, len(address))
    if not is_set:
        raise ValueError(f"no certificate can be checked for {host!r}")


def validate_ca_file(path: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        raise UsageError(
            f"--ca-file {path} holds no certificate in PEM form. "
            "Convert a binary one with `openssl x509 -inform der -in FILE -out FILE.pem`."
        ) from None
    except OSError as error:
        raise UsageError(f"Cannot read --ca-file {path}: {error.strerror}. Check the path.") from None

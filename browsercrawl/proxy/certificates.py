"""Client certificates, and the intermediate certificates that an origin omits from its handshake."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from cachetools import TTLCache
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key, pkcs7, pkcs12
from OpenSSL import SSL, crypto

from browsercrawl.errors import UsageError
from browsercrawl.settings.sections import ClientCertificate
from browsercrawl.storage.files import wrap_read_errors
from browsercrawl.util import urls

_MAX_MISSING_CERTIFICATES = 5  # in one chain, as in Chromium
_DOWNLOAD_CACHE_TTL = 60  # seconds; a failed download is repeated after it
_PEM_MARKER = b"-----BEGIN"


def use_client_certificate(context: SSL.Context, settings: ClientCertificate) -> None:
    """Raises UsageError if the files are unreadable, or the password or the key does not fit."""
    password = settings.password.get_secret_value().encode() if settings.password else None
    data, key_data = _read_file(settings.certificate), _read_file(settings.key or settings.certificate)
    try:
        if _PEM_MARKER in data:
            context.use_privatekey(load_pem_private_key(key_data, password))  # type: ignore[arg-type]
            certificate, *issuers = x509.load_pem_x509_certificates(data)
        else:
            key, optional_certificate, issuers = pkcs12.load_key_and_certificates(data, password)
            if not (key and optional_certificate):
                raise ValueError("The PKCS #12 file lacks a key or a certificate")
            context.use_privatekey(key)  # type: ignore[arg-type]
            certificate = optional_certificate
        context.use_certificate(certificate)
        for issuer in issuers:
            context.add_extra_chain_cert(issuer)
        context.check_privatekey()
    except (ValueError, TypeError, UnsupportedAlgorithm, SSL.Error) as error:
        is_mismatch = isinstance(error, SSL.Error)
        cause = "the key is not the certificate's" if is_mismatch else str(error).partition(". ")[0]
        raise UsageError(
            f"client_certificates: cannot use {settings.certificate} ({cause.rstrip('.')}). It must be "
            "a PKCS #12 or PEM file with a certificate and its private key. Check `key` and `password`."
        ) from None


def _read_file(path: Path) -> bytes:
    with wrap_read_errors(path):
        return path.read_bytes()


class IssuerFetcher:
    """Downloads the issuers that certificates name in their Authority Information Access extension."""

    def __init__(self, download: Callable[[str], Awaitable[bytes]]) -> None:
        self._download = download
        self._downloads: TTLCache[str, asyncio.Future[bytes]] = TTLCache(1000, _DOWNLOAD_CACHE_TTL)

    async def complete_chain(
        self, chain: list[crypto.X509], trust_store: crypto.X509Store
    ) -> crypto.X509 | None:
        """The issuer of `chain[0]`, if downloads complete a valid chain to `trust_store`."""
        untrusted, pending = list(chain[1:]), [certificate.to_cryptography() for certificate in chain]
        for _ in range(_MAX_MISSING_CERTIFICATES):
            if not (pending := await self._fetch_issuers(pending[-1])):
                return None
            untrusted += map(crypto.X509.from_cryptography, pending)
            with suppress(crypto.X509StoreContextError):
                return crypto.X509StoreContext(trust_store, chain[0], untrusted).get_verified_chain()[1]
        return None

    async def _fetch_issuers(self, certificate: x509.Certificate) -> list[x509.Certificate]:
        for url in _list_issuer_urls(certificate)[:_MAX_MISSING_CERTIFICATES]:
            if (download := self._downloads.get(url)) is None:
                download = self._downloads[url] = asyncio.ensure_future(self._download(url))
            if issuers := _parse_certificates(await asyncio.shield(download)):
                return issuers
        return []


def _list_issuer_urls(certificate: x509.Certificate) -> list[str]:
    """Only http: URLs count, as in browsers, since an https: URL could lack an intermediate itself."""
    try:
        descriptions = certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess).value
    except x509.ExtensionNotFound, x509.DuplicateExtension, ValueError:
        return []
    issuer_urls = (
        urls.normalize_url(description.access_location.value)
        for description in descriptions
        if description.access_method == x509.oid.AuthorityInformationAccessOID.CA_ISSUERS
        and isinstance(description.access_location, x509.UniformResourceIdentifier)
    )
    return [url for url in issuer_urls if url and url.startswith("http:")]


def _parse_certificates(data: bytes) -> list[x509.Certificate]:
    """RFC 5280 allows DER and PKCS #7. Browsers accept PEM too."""
    with suppress(ValueError, x509.InvalidVersion):
        if _PEM_MARKER in data:
            return x509.load_pem_x509_certificates(data)
        return [x509.load_der_x509_certificate(data)]
    with suppress(ValueError, UnsupportedAlgorithm):
        return pkcs7.load_der_pkcs7_certificates(data)
    return []

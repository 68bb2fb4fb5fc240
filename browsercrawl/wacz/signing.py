"""Signs packages as in the WACZ auth specification 0.1.0, with optional RFC 3161 timestamps."""

import hashlib
import secrets
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import httpx
from asn1crypto import cms, tsp
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

from browsercrawl import __version__
from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.settings.sections import SigningSettings
from browsercrawl.storage.files import wrap_read_errors

_TIMEOUT_SECONDS = 30
MAX_TIMESTAMP_SKEW = timedelta(minutes=10)
_IMPRINT_ALGORITHMS = ("sha256", "sha384", "sha512")
_KEY_GENERATION_HINT = "Generate one with `openssl ecparam -genkey -name secp384r1 -noout -out key.pem`."


class TimestampToken(NamedTuple):
    response: bytes
    time: datetime
    certificates: list[x509.Certificate]  # the signer's certificate, followed by its issuers


def request_timestamp(url: str, data: bytes) -> TimestampToken:
    nonce = secrets.randbits(63)
    imprint = {"hash_algorithm": {"algorithm": "sha256"}, "hashed_message": hashlib.sha256(data).digest()}
    request = tsp.TimeStampReq({"version": 1, "message_imprint": imprint, "nonce": nonce, "cert_req": True})
    try:
        response = httpx.post(
            url,
            content=request.dump(),
            headers={"Content-Type": "application/timestamp-query"},
            timeout=_TIMEOUT_SECONDS,
        )
        if not response.is_success:
            raise ValueError(f"HTTP status {response.status_code}")
        return parse_timestamp(response.content, data, nonce)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, TypeError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise BrowsercrawlError(
            f"The timestamp service returned no valid timestamp: {cause}. Check its URL, and export again."
        ) from error


def parse_timestamp(
    response: bytes, data: bytes, nonce: int | None = None, *, signer: x509.Certificate | None = None
) -> TimestampToken:
    """Raises ValueError unless `response` is for `data`, and is signed by `signer`.

    Without `signer`, any of the certificates in `response` may have signed it.
    """
    parsed = tsp.TimeStampResp.load(response)
    if (status := parsed["status"]["status"].native) not in ("granted", "granted_with_mods"):
        raise ValueError(f"the timestamp status is {status}")
    signed_data = parsed["time_stamp_token"]["content"]
    content = signed_data["encap_content_info"]["content"]
    token_info = content.parsed.native
    algorithm = token_info["message_imprint"]["hash_algorithm"]["algorithm"]
    if algorithm not in _IMPRINT_ALGORITHMS:
        raise ValueError(f"the timestamp's hash algorithm, {algorithm}, is not supported")
    is_for_data = token_info["message_imprint"]["hashed_message"] == hashlib.new(algorithm, data).digest()
    if not is_for_data or nonce not in (None, token_info["nonce"]):
        raise ValueError("the timestamp's message imprint or nonce does not match")
    certificates = [
        x509.load_der_x509_certificate(item.chosen.dump()) for item in signed_data["certificates"] or ()
    ]
    for certificate in [signer] if signer else certificates:
        if _is_signed_by(certificate, signed_data["signer_infos"][0], bytes(content)):
            return TimestampToken(
                response, token_info["gen_time"], _build_certificate_chain(certificate, certificates)
            )
    raise ValueError("the timestamp's signature does not match its authority's certificate")


def _is_signed_by(certificate: x509.Certificate, signer: cms.SignerInfo, content: bytes) -> bool:
    algorithm = signer["digest_algorithm"]["algorithm"].native
    attributes: dict[str, Any] = {item["type"]: item["values"] for item in signer["signed_attrs"].native}
    if attributes["message_digest"] != [hashlib.new(algorithm, content).digest()]:
        return False
    if attributes["content_type"] != ["tst_info"] or not _matches_certificate_id(certificate, attributes):
        return False
    key, digest = certificate.public_key(), getattr(hashes, algorithm.upper())()
    signature, message = signer["signature"].native, signer["signed_attrs"].untag().dump()
    try:
        if isinstance(key, rsa.RSAPublicKey):
            key.verify(signature, message, padding.PKCS1v15(), digest)
        elif isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(signature, message, ec.ECDSA(digest))
        else:
            return False
    except InvalidSignature:
        return False
    return True


def _matches_certificate_id(certificate: x509.Certificate, attributes: dict[str, Any]) -> bool:
    """The signed attributes name one certificate, so that another for the same key cannot replace it."""
    data = certificate.public_bytes(serialization.Encoding.DER)
    for value in (*attributes.get("signing_certificate", ()), *attributes.get("signing_certificate_v2", ())):
        certificate_id = value["certs"][0]
        algorithm = certificate_id.get("hash_algorithm", {"algorithm": "sha1"})["algorithm"]
        if certificate_id["cert_hash"] != hashlib.new(algorithm, data).digest():
            return False
    return True


def _build_certificate_chain(
    signer: x509.Certificate, certificates: list[x509.Certificate]
) -> list[x509.Certificate]:
    by_subject = {certificate.subject: certificate for certificate in certificates}
    chain = [signer]
    while (issuer := by_subject.get(chain[-1].issuer)) and issuer not in chain:
        chain.append(issuer)
    return chain


class Signer:
    """The constructor validates the key and the certificate, so call it before any long operation."""

    def __init__(self, key: Path, settings: SigningSettings) -> None:
        self._key = _load_key(key, settings.password.get_secret_value() if settings.password else "")
        self._chain = _load_chain(settings.certificate, self._key) if settings.certificate else []
        self._timestamp_url = settings.timestamp_url
        self._public_key = self._key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )

    @property
    def name(self) -> str:
        """The certificate's domain, or else the key's fingerprint."""
        if self._timestamp_url:
            return get_certificate_domain(self._chain[0])
        return f"the key with SHA-256 {hashlib.sha256(self._public_key).hexdigest()}"

    def sign(self, package_hash: str, created: str) -> dict[str, str]:
        """Return the `signedData` of datapackage-digest.json."""
        signature = self._key.sign(package_hash.encode(), ec.ECDSA(hashes.SHA256()))
        common_fields = {
            "hash": package_hash,
            "created": created,
            "software": f"browsercrawl {__version__}",
            "version": "0.1.0",
        }
        if self._timestamp_url:
            return common_fields | self._make_domain_fields(_encode_base64(signature), self._timestamp_url)
        return common_fields | self._make_anonymous_fields(signature)

    def _make_anonymous_fields(self, signature: bytes) -> dict[str, str]:
        # Browsers verify these with WebCrypto, which expects r and s concatenated, not DER.
        size = (self._key.curve.key_size + 7) // 8
        raw_signature = b"".join(number.to_bytes(size) for number in utils.decode_dss_signature(signature))
        return {"signature": _encode_base64(raw_signature), "publicKey": _encode_base64(self._public_key)}

    def _make_domain_fields(self, signature: str, timestamp_url: str) -> dict[str, str]:
        token = request_timestamp(timestamp_url, signature.encode())
        if abs(token.time - datetime.now(UTC)) > MAX_TIMESTAMP_SKEW:
            raise BrowsercrawlError(
                f"The timestamp service's time, {token.time}, is over ten minutes from this machine's, "
                "so the signature would be invalid. Set the system clock, and export again."
            )
        return {
            "signature": signature,
            "domain": get_certificate_domain(self._chain[0]),
            "domainCert": _encode_pem_chain(self._chain),
            "timeSignature": _encode_base64(token.response),
            "timestampCert": _encode_pem_chain(token.certificates),
        }


def create_signer(settings: SigningSettings) -> Signer | None:
    return Signer(settings.key, settings) if settings.key else None


def _load_key(path: Path, password: str) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(_read_file(path), password.encode() or None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        raise UsageError(
            f"{path} has no private key in PEM, or its password is missing or wrong. {_KEY_GENERATION_HINT}"
        ) from None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise UsageError(f"{path} is not an ECDSA key, which WACZ signatures require. {_KEY_GENERATION_HINT}")
    return key


def load_certificates(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(_read_file(path))
    except ValueError:
        raise UsageError(f"{path} has no certificate in PEM.") from None


def _load_chain(path: Path, key: ec.EllipticCurvePrivateKey) -> list[x509.Certificate]:
    chain = load_certificates(path)
    if chain[0].public_key() != key.public_key():
        raise UsageError(f"The first certificate in {path} does not match the signing key.")
    if not chain[0].not_valid_before_utc <= datetime.now(UTC) <= chain[0].not_valid_after_utc:
        raise UsageError(f"The certificate in {path} is not valid today. Renew it.")
    if not get_certificate_domain(chain[0]):
        raise UsageError(f"The certificate in {path} has no domain name.")
    return chain


def _read_file(path: Path) -> bytes:
    with wrap_read_errors(path):
        return path.read_bytes()


def get_certificate_domain(certificate: x509.Certificate) -> str:
    names = [str(name.value) for name in certificate.subject.get_attributes_for_oid(x509.OID_COMMON_NAME)]
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            names += extension.value.get_values_for_type(x509.DNSName)
    return next(iter(names), "")


def _encode_pem_chain(chain: list[x509.Certificate]) -> str:
    """Separate the certificates by blank lines, at which ReplayWeb.page splits the chain."""
    return "\n".join(certificate.public_bytes(serialization.Encoding.PEM).decode() for certificate in chain)


def _encode_base64(data: bytes) -> str:
    return b64encode(data).decode()

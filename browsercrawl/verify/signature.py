"""Validates `signedData` as in steps 3 to 10 of the WACZ auth specification 0.1.0."""

import hashlib
from base64 import b64decode
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from browsercrawl.report.signature import CertificateTrust, SignatureDetails
from browsercrawl.util.dates import parse_date
from browsercrawl.wacz.signing import MAX_TIMESTAMP_SKEW, get_certificate_domain, parse_timestamp
from browsercrawl.wacz.trust import CertificateRole, Chain, TrustStore, UntrustedChainError, get_fingerprint

_COMMON_KEYS = {"hash", "created", "signature"}
_ANONYMOUS_KEYS = {"publicKey"}
_DOMAIN_KEYS = {"domain", "domainCert", "timeSignature", "timestampCert"}
_INFORMATIVE_KEYS = {"software", "version"}  # some tools omit them
_CROSS_SIGNED_KEY = "crossSignedCert"


def verify_signed_data(
    signed_data: Mapping[str, Any], manifest_hash: str, manifest_created: str | None, trust_store: TrustStore
) -> SignatureDetails:
    """Raises ValueError unless `signed_data` validly signs the manifest. An untrusted chain is no error."""
    _validate_structure(signed_data)
    if signed_data["hash"] != manifest_hash:
        raise ValueError("it is for another package")
    # The signature covers only the manifest's date. Anyone can change the other one, and the timestamp.
    created = parse_date(signed_data["created"])
    if manifest_created and abs(created - parse_date(manifest_created)) >= timedelta(seconds=1):
        raise ValueError(f"its creation time is {signed_data['created']}, not the signed {manifest_created}")
    try:
        if "publicKey" not in signed_data:
            return _verify_domain_signature(signed_data, created, trust_store)
        return SignatureDetails(
            _verify_signature(
                serialization.load_der_public_key(b64decode(signed_data["publicKey"])), signed_data
            )
        )
    except (UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension) as error:
        raise ValueError(f"its key or certificate is not supported ({error})") from None


def _validate_structure(signed_data: Mapping[str, Any]) -> None:
    is_anonymous = "domainCert" not in signed_data
    required_keys = _COMMON_KEYS | (_ANONYMOUS_KEYS if is_anonymous else _DOMAIN_KEYS)
    allowed_keys = required_keys | _INFORMATIVE_KEYS | (set() if is_anonymous else {_CROSS_SIGNED_KEY})
    if missing_keys := [key for key in sorted(required_keys) if not isinstance(signed_data.get(key), str)]:
        raise ValueError(f"it lacks {', '.join(missing_keys)}")
    if unknown_keys := sorted(signed_data.keys() - allowed_keys):
        raise ValueError(f"its format does not allow {', '.join(unknown_keys)}")


def _verify_signature(key: object, signed_data: Mapping[str, str]) -> str:
    """Returns the SHA-256 of `key`."""
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise ValueError("its key is not an ECDSA key")
    signature, size = b64decode(signed_data["signature"]), (key.curve.key_size + 7) // 8
    if len(signature) == 2 * size:  # r and s concatenated, as WebCrypto writes them
        signature = utils.encode_dss_signature(
            int.from_bytes(signature[:size]), int.from_bytes(signature[size:])
        )
    try:
        key.verify(signature, signed_data["hash"].encode(), ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        raise ValueError("it does not match its key") from None
    key_bytes = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(key_bytes).hexdigest()


def _verify_domain_signature(
    signed_data: Mapping[str, str], created: datetime, trust_store: TrustStore
) -> SignatureDetails:
    chain, domain = _parse_chain(signed_data, "domainCert"), signed_data["domain"]
    key_fingerprint = _verify_signature(chain[0].public_key(), signed_data)
    if (certified_domain := get_certificate_domain(chain[0])) != domain:
        raise ValueError(f"its certificate is for {certified_domain}, not {domain}")

    authority_chain = _parse_chain(signed_data, "timestampCert")
    token = parse_timestamp(
        b64decode(signed_data["timeSignature"]), signed_data["signature"].encode(), signer=authority_chain[0]
    )
    if abs(token.time - created) > MAX_TIMESTAMP_SKEW:
        raise ValueError(f"its timestamp, {token.time}, does not match its creation time")
    if not chain[0].not_valid_before_utc <= token.time <= chain[0].not_valid_after_utc:
        raise ValueError("its certificate was not valid at the time of its timestamp")

    signer = _evaluate_trust(domain, chain, CertificateRole.SIGNER, token.time, trust_store)
    if signed_data.get(_CROSS_SIGNED_KEY):
        cross_chain = _parse_chain(signed_data, _CROSS_SIGNED_KEY)
        if cross_chain[0].public_key() != chain[0].public_key():
            raise ValueError("its cross-signed certificate is for another key")
        if not signer.trusted and get_certificate_domain(cross_chain[0]) == domain:
            cross_signer = _evaluate_trust(
                domain, cross_chain, CertificateRole.SIGNER, token.time, trust_store
            )
            signer = cross_signer if cross_signer.trusted else signer
    authority = _evaluate_trust(
        _get_name(authority_chain[0]),
        [*authority_chain, *token.certificates[1:]],
        CertificateRole.TIMESTAMP_AUTHORITY,
        token.time,
        trust_store,
    )
    time = f"{token.time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return SignatureDetails(key_fingerprint, signer, authority, time)


def _get_name(certificate: x509.Certificate) -> str:
    return get_certificate_domain(certificate) or certificate.subject.rfc4514_string()


def _parse_chain(signed_data: Mapping[str, str], key: str) -> Chain:
    try:
        return x509.load_pem_x509_certificates(signed_data[key].encode())
    except ValueError:
        raise ValueError(f"its {key} has no certificate in PEM") from None


def _evaluate_trust(
    name: str, chain: Chain, role: CertificateRole, time: datetime, trust_store: TrustStore
) -> CertificateTrust:
    fingerprint = get_fingerprint(chain[0])
    try:
        root = trust_store.find_root(chain, role, time)
    except UntrustedChainError as error:
        return CertificateTrust(name, fingerprint, trusted=False, reason=str(error))
    return CertificateTrust(
        name, fingerprint, trusted=True, root=_get_name(root), root_sha256=get_fingerprint(root)
    )

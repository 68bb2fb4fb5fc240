"""Validates certificate chains against trusted roots, and predicts whether authsign accepts them."""

from base64 import b64decode
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import pairwise
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.x509.oid import ExtendedKeyUsageOID
from OpenSSL import crypto

from browsercrawl.util.dates import parse_date
from browsercrawl.wacz.signing import load_certificates, parse_timestamp

Chain = Sequence[x509.Certificate]
"""A certificate, followed by its issuers."""

_AUTHSIGN_MAX_CERTIFICATE_AGE = timedelta(days=7)


class CertificateRole(StrEnum):
    """The values are the keys of the chains in `signedData`."""

    SIGNER = "domainCert"
    TIMESTAMP_AUTHORITY = "timestampCert"


# The SHA-256 fingerprints that authsign, the specification's reference implementation, trusts by default.
AUTHSIGN_ROOTS = {
    CertificateRole.SIGNER: {  # Let's Encrypt
        "96bcec06264976f37460779acf28c5a7cfe8a3c0aae11a8ffcee05c0bddf08c6",
        "69729b8e15a86efc177a57afb7171dfc64add28c2fca8cf1507e34453ccb1470",
        "6d99fb265eb1c5b3744765fcbc648f3cd8e1bffafdc4c2f99b9d47cf7ff1c24f",
        "ee5f7abd6981bb0255632cd8f49283451b4b18844d12040b44ee00f07b8fe2c6",
    },
    CertificateRole.TIMESTAMP_AUTHORITY: {  # FreeTSA and DigiCert
        "a6379e7cecc05faa3cbf076013d745e327bbbaa38c0b9af22469d4701d18aabc",
        "33846b545a49c9be4903c60e01713c1bd4e4ef31ea65cd95d69e62794f30b941",
    },
}
_REQUIRED_USAGES = {
    CertificateRole.SIGNER: ExtendedKeyUsageOID.SERVER_AUTH,
    CertificateRole.TIMESTAMP_AUTHORITY: ExtendedKeyUsageOID.TIME_STAMPING,
}


class UntrustedChainError(Exception):
    """The message says why the chain does not lead to a trusted root."""


def get_fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


class TrustStore:
    """Mozilla's roots, authsign's roots, and the certificates in the PEM files `root_files`."""

    def __init__(self, root_files: Sequence[Path] = ()) -> None:
        self.user_roots = [root for path in root_files for root in load_certificates(path)]

    def find_root(self, chain: Chain, role: CertificateRole, time: datetime) -> x509.Certificate:
        """Return the root of `chain` as of `time`, or raise `UntrustedChainError`."""
        store = crypto.X509Store()
        store.load_locations(certifi.where())
        pinned_roots = [issuer for issuer in chain if get_fingerprint(issuer) in AUTHSIGN_ROOTS[role]]
        for root in (*self.user_roots, *pinned_roots):
            store.add_cert(crypto.X509.from_cryptography(root))
        store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)  # a root need not be self-signed
        store.set_time(time)
        leaf, *issuers = map(crypto.X509.from_cryptography, chain)
        try:
            verified_chain = crypto.X509StoreContext(store, leaf, issuers).get_verified_chain()
        except crypto.X509StoreContextError as error:
            raise UntrustedChainError(str(error)) from None
        path = [certificate.to_cryptography() for certificate in verified_chain]
        if role is CertificateRole.TIMESTAMP_AUTHORITY or path[-1] not in self.user_roots:
            _check_key_usage(path, role)
        return path[-1]


def _check_key_usage(path: Chain, role: CertificateRole) -> None:
    """Otherwise a website's certificate could issue timestamps, or an e-mail certificate name a domain."""
    usage = _REQUIRED_USAGES[role]
    leaf_usages, *issuer_usages = map(_list_extended_key_usages, path)
    issuers_allow_usage = all(
        not usages or usage in usages or ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE in usages
        for usages in issuer_usages
    )
    if usage not in leaf_usages or not issuers_allow_usage:
        purpose = "a TLS server" if role is CertificateRole.SIGNER else "timestamping"
        raise UntrustedChainError(f"the certificate is not issued for {purpose}")


def _list_extended_key_usages(certificate: x509.Certificate) -> list[x509.ObjectIdentifier]:
    try:
        return list(certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value)
    except x509.ExtensionNotFound:
        return []


def list_authsign_errors(signed_data: Mapping[str, str]) -> list[str]:
    """The reasons for which authsign, with its default settings, rejects a valid domain signature."""
    if CertificateRole.SIGNER not in signed_data:
        return []
    errors = []
    chains = {role: x509.load_pem_x509_certificates(signed_data[role].encode()) for role in CertificateRole}
    for role, owner, root_names in (
        (CertificateRole.SIGNER, "the certificate", "Let's Encrypt"),
        (CertificateRole.TIMESTAMP_AUTHORITY, "the timestamp authority", "FreeTSA or DigiCert"),
    ):
        if not _is_in_issuer_order(chains[role]):
            errors.append(f"{owner}'s chain is not in issuer order")
        if get_fingerprint(chains[role][-1]) not in AUTHSIGN_ROOTS[role]:
            errors.append(f"{owner}'s chain does not end with a root certificate of {root_names}")
    created = parse_date(signed_data["created"])
    if created - chains[CertificateRole.SIGNER][0].not_valid_before_utc > _AUTHSIGN_MAX_CERTIFICATE_AGE:
        errors.append(f"the certificate is over {_AUTHSIGN_MAX_CERTIFICATE_AGE.days} days old")
    token = parse_timestamp(b64decode(signed_data["timeSignature"]), signed_data["signature"].encode())
    if token.time < created:
        errors.append("this machine's clock is ahead of the timestamp authority's")
    return errors


def _is_in_issuer_order(chain: Chain) -> bool:
    try:
        for certificate, issuer in pairwise(chain):
            certificate.verify_directly_issued_by(issuer)
    except ValueError, TypeError, InvalidSignature:
        return False
    return True

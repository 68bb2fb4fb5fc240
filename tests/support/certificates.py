"""A certificate authority for tests, which issues valid and invalid server certificates."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

CertificateType = Literal["valid", "expired", "wrong-name"]
LOOPBACK_NAMES = [
    x509.DNSName("localhost"),
    x509.IPAddress(ip_address("::1")),
    *(x509.IPAddress(ip_address(f"127.0.0.{last}")) for last in range(1, 17)),
]
CA_KEY_USAGE = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class CertificateAuthority:
    """`ca_file` is what a client must trust."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string("CN=Test authority")
        self.ca_file = directory / "ca.pem"
        self.ca_file.write_bytes(
            self._sign_certificate(
                self._create_builder(self._name, self._key, valid_days=7)
                .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
                .add_extension(CA_KEY_USAGE, critical=True)
            )
        )

    def issue_pem(self, certificate_type: CertificateType = "valid") -> Path:
        """Return the path of a PEM file with a server certificate and its private key."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.DNSName("elsewhere.test")] if certificate_type == "wrong-name" else LOOPBACK_NAMES
        builder = self._create_builder(
            x509.Name.from_rfc4514_string(f"CN={certificate_type}"),
            key,
            -1 if certificate_type == "expired" else 7,
        )
        certificate = self._sign_certificate(
            builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
        )
        key_pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        path = self._directory / f"{certificate_type}.pem"
        path.write_bytes(certificate + key_pem)
        return path

    def create_ssl_context(self, certificate_type: CertificateType = "valid") -> ssl.SSLContext:
        """For `MockServer(tls=...)`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue_pem(certificate_type))
        return context

    def _create_builder(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, valid_days: int
    ) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder()
            .issuer_name(self._name)
            .subject_name(subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=2))
            .not_valid_after(now + timedelta(days=valid_days))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(issuer_id, critical=False)
        )

    def _sign_certificate(self, builder: x509.CertificateBuilder) -> bytes:
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

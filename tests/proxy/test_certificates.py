"""Omitted intermediate certificates and client certificates, against real TLS servers."""

import ssl
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    pkcs7,
    pkcs12,
)

from browsercrawl.errors import UsageError
from browsercrawl.model import FetchError
from browsercrawl.proxy.server import validate_proxy_files
from browsercrawl.settings.model import Settings
from tests.support.certificates import LOOPBACK_NAMES


class KeyPair(NamedTuple):
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    def write_pem(self, path):
        key = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        path.write_bytes(self.certificate.public_bytes(Encoding.PEM) + key)
        return str(path)


def issue_certificate(name, issuer=None, issuer_url=None, host_names=None):
    """Without `host_names`, the certificate is an authority's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    issuer_name = issuer.certificate.subject if issuer else subject
    validity = (now - timedelta(days=1), now + timedelta(days=1))
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), 1, *validity)
    builder = builder.add_extension(x509.BasicConstraints(ca=not host_names, path_length=None), critical=True)
    if host_names:
        builder = builder.add_extension(x509.SubjectAlternativeName(host_names), critical=False)
    if issuer_url:
        location = x509.UniformResourceIdentifier(issuer_url)
        access = x509.AccessDescription(x509.AuthorityInformationAccessOID.CA_ISSUERS, location)
        builder = builder.add_extension(x509.AuthorityInformationAccess([access]), critical=False)
    return KeyPair(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()))


@pytest.fixture
def root():
    return issue_certificate("Root")


@pytest.fixture
def ca_file(root, tmp_path):
    return root.write_pem(tmp_path / "root.pem")


@pytest.fixture
def serve_leaf(new_server, tmp_path):
    def start_server(leaf):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(leaf.write_pem(tmp_path / "leaf.pem"))
        return new_server(tls=context).add_response("/", "secure page")

    return start_server


@pytest.mark.parametrize("from_tab", [False, True])
def test_omitted_intermediates_are_downloaded(new_harness, server, serve_leaf, root, ca_file, from_tab):
    upper = issue_certificate("Upper", root)
    upper_url = server.add_response("/upper", pkcs7.serialize_certificates([upper.certificate], Encoding.DER))
    lower = issue_certificate("Lower", upper, upper_url)
    lower_url = server.add_response("/lower", lower.certificate.public_bytes(Encoding.DER))
    url = serve_leaf(issue_certificate("Leaf", lower, lower_url, LOOPBACK_NAMES))
    harness = new_harness(url, ca_file=ca_file, allow_private=["127.0.0.1/32"])
    for _ in range(2):
        assert (harness.load(url)[1] if from_tab else harness.read_body(harness.fetch(url))) == b"secure page"
    assert server.paths == ["/lower", "/upper"]


@pytest.mark.parametrize("defect", ["private address", "untrusted root", "wrong name", "no certificate"])
def test_download_does_not_weaken_verification(new_harness, server, serve_leaf, root, ca_file, defect):
    issuer = issue_certificate("Issuer", None if defect == "untrusted root" else root)
    body = b"error" if defect == "no certificate" else issuer.certificate.public_bytes(Encoding.PEM)
    host_names = [x509.DNSName("elsewhere.test")] if defect == "wrong name" else LOOPBACK_NAMES
    url = serve_leaf(issue_certificate("Leaf", issuer, server.add_response("/issuer", body), host_names))
    allowed_networks = [] if defect == "private address" else ["127.0.0.1/32"]
    harness = new_harness(url, ca_file=ca_file, allow_private=allowed_networks)
    assert harness.fetch(url).error is FetchError.CERTIFICATE
    assert server.paths == ([] if defect == "private address" else ["/issuer"])


@pytest.fixture
def client_files(root, tmp_path):
    client = issue_certificate("Ann", root, host_names=[x509.RFC822Name("ann@example.org")])
    encryption = BestAvailableEncryption(b"p12 password")
    (tmp_path / "ann.p12").write_bytes(pkcs12.serialize_key_and_certificates(None, *client, None, encryption))
    return {
        "pem": {"certificate": client.write_pem(tmp_path / "ann.pem")},
        "p12": {"certificate": str(tmp_path / "ann.p12"), "password": "p12 password"},
    }


@pytest.mark.parametrize("file_format", ["pem", "p12"])
def test_client_certificate_is_presented_to_its_host_only(
    new_harness, new_server, authority, ca_file, client_files, file_format
):
    def send_client_name(handler):
        certificate = handler.connection.getpeercert()
        handler.reply(certificate["subject"][0][0][1] if certificate else "anonymous")

    context = authority.create_ssl_context()
    context.verify_mode = ssl.CERT_OPTIONAL
    context.load_verify_locations(ca_file)
    servers = [new_server(tls=context), new_server(tls=context)]
    for origin in servers:
        origin.routes["/"] = send_client_name
    urls = [origin.url() for origin in servers]
    certificates = [{"host": f"127.0.0.1:{servers[0].server_port}", **client_files[file_format]}]
    harness = new_harness(
        urls[0], seeds=urls, ca_file=str(authority.ca_file), client_certificates=certificates
    )
    assert [harness.load(url)[1] for url in urls] == [b"Ann", b"anonymous"]
    assert harness.settings.logged_in


def test_invalid_client_certificate_is_reported(client_files, ca_file):
    for entry, expected_message in [
        (client_files["p12"] | {"password": "wrong"}, "password"),
        (client_files["pem"] | {"key": ca_file}, "the key is not the certificate's"),
        ({"certificate": "missing.pem"}, "Cannot read missing.pem"),
    ]:
        with pytest.raises(UsageError, match=expected_message):
            validate_proxy_files(Settings(client_certificates=[{"host": "example.org", **entry}]))

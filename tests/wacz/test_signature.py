"""Signature validation. OpenSSL issues the certificates and the timestamps."""

import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from browsercrawl.settings.sections import SigningSettings
from browsercrawl.verify.signature import verify_signed_data
from browsercrawl.wacz import trust
from browsercrawl.wacz.export import export_wacz
from browsercrawl.wacz.signing import create_signer, load_certificates
from browsercrawl.wacz.trust import CertificateRole, TrustStore, UntrustedChainError
from tests.support.archive_builder import ResponseSpec, write_crawl
from tests.wacz.test_export import SITE, keys, read_json, serve_timestamps  # noqa: F401

NEW_KEY = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"


@pytest.fixture(scope="module")
def pki(keys):  # noqa: F811
    path, openssl = keys
    openssl(f"{NEW_KEY} -subj /CN=root -keyout root.key -out root.pem")
    issuer = "-CA root.pem -CAkey root.key"
    openssl(f"req -x509 -key signer.key -subj /CN=archive.example {issuer} -out cross.pem")
    openssl(f"req -x509 -key signer.key -subj /CN=other.example {issuer} -out other-domain.pem")
    usage = "-addext extendedKeyUsage=critical,timeStamping"
    openssl(f"req -x509 -key tsa.key -subj /CN=renamed {issuer} {usage} -out renamed-tsa.pem")
    openssl(
        f"{NEW_KEY} -subj /CN=site {issuer} -addext extendedKeyUsage=serverAuth -keyout s.key -out site.pem"
    )
    return path


@pytest.fixture(scope="module")
def export(keys, new_server, tmp_path_factory):  # noqa: F811
    directory = write_crawl(tmp_path_factory.mktemp("crawl"), [ResponseSpec(SITE, b"page")])
    signer = create_signer(SigningSettings(**serve_timestamps(new_server(), keys)))
    return export_wacz(directory, signer=signer)


@pytest.fixture(scope="module")
def signed_data(export):
    return read_json(export.path, "datapackage-digest.json")["signedData"]


def verify_with_changes(signed_data, changes, *root_files):
    changed = {key: value for key, value in (signed_data | changes).items() if value is not None}
    return verify_signed_data(changed, signed_data["hash"], signed_data["created"], TrustStore(root_files))


def test_untrusted_names_are_not_stated_as_facts(cli, export, pki):
    result = cli.run("verify", export.path, "--fixity-only")
    assert result.exit_code == 0
    assert "Signed by the key with SHA-256" in result.stdout
    assert "Not proven: that the key belongs to 'archive.example'" in result.stdout
    assert "Not proven: the time" in result.stdout
    assert "CN=tsa" not in result.stdout
    for name in ("signer.pem", "tsa.pem"):
        assert trust.get_fingerprint(load_certificates(pki / name)[0]) in result.stdout


@pytest.mark.parametrize(("names", "exit_code"), [(["signer.pem", "tsa.pem"], 0), (["signer.pem"], 1)])
def test_trusted_roots_must_cover_both_chains(cli, export, pki, names, exit_code):
    result = cli.run(
        "verify", export.path, "--fixity-only", "--json", *(f"--trusted-roots={pki / name}" for name in names)
    )
    details = json.loads(result.stdout)["fixity"]["signature_details"]
    assert result.exit_code == exit_code
    assert (details["signer"]["trusted"], details["timestamp_authority"]["trusted"]) == (True, not exit_code)


def test_timestamp_and_creation_time_cannot_be_replaced_together(signed_data):
    """The package's signed date is a year before the date of `signed_data` and its valid timestamp."""
    manifest_created = (datetime.now(UTC) - timedelta(days=365)).isoformat()
    with pytest.raises(ValueError, match="not the signed"):
        verify_signed_data(signed_data, signed_data["hash"], manifest_created, TrustStore())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"note": "x"}, "does not allow note"),
        ({"publicKey": "AAAA"}, "does not allow publicKey"),
        ({"timestampCert": None}, "lacks timestampCert"),
        ({"timestampCert": "x"}, "timestampCert has no certificate"),
        ({"timestampCert": "site.pem"}, "does not match its authority"),
        ({"timestampCert": "renamed-tsa.pem"}, "does not match its authority"),
        ({"crossSignedCert": "site.pem"}, "another key"),
        ({"domain": "other.example"}, "is for archive.example"),
    ],
)
def test_invalid_signed_data_is_rejected(signed_data, pki, changes, message):
    changes = {
        key: (pki / value).read_text() if str(value).endswith(".pem") else value
        for key, value in changes.items()
    }
    with pytest.raises(ValueError, match=message):
        verify_with_changes(signed_data, changes)


def test_timestamp_without_embedded_certificates_uses_timestamp_cert(signed_data, keys):  # noqa: F811
    path, openssl = keys
    query = openssl("ts -query -sha256 -data /dev/stdin", signed_data["signature"].encode())
    token = b64encode(openssl("ts -reply -config tsa.cnf -queryfile /dev/stdin", query)).decode()
    details = verify_with_changes(signed_data, {"timeSignature": token}, path / "tsa.pem")
    assert details.timestamp_authority.trusted


@pytest.mark.parametrize(("name", "is_trusted"), [("cross.pem", True), ("other-domain.pem", False)])
def test_cross_signed_certificate_is_a_second_trust_path(signed_data, pki, name, is_trusted):
    changes = {"crossSignedCert": (pki / name).read_text()}
    assert verify_with_changes(signed_data, changes, pki / "root.pem").signer.trusted is is_trusted


def test_server_certificate_cannot_be_a_timestamp_authority(pki):
    store, role = TrustStore([pki / "root.pem"]), CertificateRole.TIMESTAMP_AUTHORITY
    assert store.find_root(load_certificates(pki / "renamed-tsa.pem"), role, datetime.now(UTC))
    with pytest.raises(UntrustedChainError, match="not issued for timestamping"):
        store.find_root(load_certificates(pki / "site.pem"), role, datetime.now(UTC))


def test_export_says_why_authsign_would_reject_it(export, signed_data, monkeypatch):
    assert "Let's Encrypt" in export.format_summary()
    assert "FreeTSA" in export.format_summary()
    for role in CertificateRole:
        root = x509.load_pem_x509_certificate(signed_data[role].encode())
        monkeypatch.setitem(trust.AUTHSIGN_ROOTS, role, {trust.get_fingerprint(root)})
    assert trust.list_authsign_errors(signed_data) == []
    later = (datetime.now(UTC) + timedelta(days=8)).isoformat()
    assert "over 7 days old" in trust.list_authsign_errors(signed_data | {"created": later})[0]

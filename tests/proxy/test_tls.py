import asyncio
import json
import socket
import ssl
from contextlib import nullcontext

import pytest
from cryptography import x509

from browsercrawl.errors import UsageError
from browsercrawl.model import FetchError
from browsercrawl.proxy.server import validate_proxy_files
from browsercrawl.settings.model import Settings

CERTIFICATE_ERRORS = {
    "valid": None,
    "expired": "certificate has expired",
    "wrong-name": "IP address mismatch",
}


@pytest.fixture(scope="module")
def origins(new_server, authority):
    return {
        certificate_type: new_server(tls=authority.create_ssl_context(certificate_type))
        for certificate_type in CERTIFICATE_ERRORS
    }


@pytest.mark.parametrize("insecure", [False, True])
def test_certificate_chain_is_archived_with_its_verification_result(
    new_harness, origins, authority, insecure
):
    urls = [origin.add_response("/", certificate_type) for certificate_type, origin in origins.items()]
    harness = new_harness(urls[0], seeds=urls, ca_file=str(authority.ca_file), insecure=insecure)
    for _ in range(2):
        loaded = [harness.load(url) is not None for url in urls]
    assert loaded == [True, insecure, insecure]
    reports = [json.loads(record.payload) for record in harness.close_and_read_records("metadata")]
    assert [(report["problem"], report["accepted"]) for report in reports] == list(
        zip(CERTIFICATE_ERRORS.values(), loaded, strict=True)
    )
    subjects = [x509.load_pem_x509_certificate(report["chain"][0].encode()).subject for report in reports]
    assert [subject.rfc4514_string() for subject in subjects] == [
        f"CN={certificate_type}" for certificate_type in CERTIFICATE_ERRORS
    ]
    verdicts = [
        record.fields["Browsercrawl-Certificate"].partition("; ")[2]
        for record in harness.close_and_read_records()
    ]
    assert verdicts == [
        "trusted",
        *(f"untrusted: {error}" for error in CERTIFICATE_ERRORS.values() if error and insecure),
    ]


def test_certificate_error_names_the_cause_and_options(new_harness, origins, authority):
    url = origins["valid"].url()
    exchange = new_harness(url).fetch(url)
    assert exchange.error is FetchError.CERTIFICATE
    assert all(part in exchange.error_message for part in ("issuer", "--ca-file", "--insecure"))
    harness = new_harness(url, ca_file=str(authority.ca_file))
    assert harness.fetch(origins["valid"].third_party + "/").error is None
    assert "hostname mismatch" in harness.fetch(url.replace("127.0.0.1", "other.localhost")).error_message


def test_plaintext_server_fails_the_handshake(harness, server):
    assert harness.fetch(f"https://127.0.0.1:{server.server_port}/").error is FetchError.TLS


def test_handshake_has_a_timeout(new_harness, monkeypatch):
    # Disables the timeout for connecting, so that only the handshake's can expire.
    monkeypatch.setattr(asyncio, "timeout", lambda _: nullcontext())
    with socket.create_server(("127.0.0.1", 0)) as unresponsive:
        url = f"https://127.0.0.1:{unresponsive.getsockname()[1]}/"
        assert new_harness(url, network={"connect_timeout": 0.1}).fetch(url).error is FetchError.TLS


def test_an_older_cipher_is_recorded_by_its_iana_name(new_harness, new_server, authority):
    context = authority.create_ssl_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("ECDHE-ECDSA-AES128-GCM-SHA256")
    url = new_server(tls=context).url()
    harness = new_harness(url, ca_file=str(authority.ca_file))
    harness.fetch(url)
    (record,) = harness.close_and_read_records()
    assert record.fields["WARC-Cipher-Suite"] == "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
    assert [value for name, value in record.fields.headers if name == "WARC-Protocol"] == [
        "http/1.1",
        "tls/1.2",
    ]


@pytest.mark.parametrize(
    ("name", "message"), [("missing.pem", "Cannot read"), ("text.pem", "no certificate")]
)
def test_invalid_ca_file_is_reported(tmp_path, name, message):
    (tmp_path / "text.pem").write_text("hello")
    with pytest.raises(UsageError, match=message):
        validate_proxy_files(Settings(ca_file=tmp_path / name))

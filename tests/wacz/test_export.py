import base64
import gzip
import hashlib
import json
import stat
import subprocess
import zipfile

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from browsercrawl.archive.pages import WITHHELD_CODE, parse_pages
from browsercrawl.archive.reader import Archive, MissingOriginalError
from browsercrawl.curate.changes import compare_crawls
from browsercrawl.curate.prune import prune_crawl
from browsercrawl.curate.selection import PruneSelection
from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.settings.sections import ChangeSettings, SigningSettings
from browsercrawl.wacz.export import export_wacz
from browsercrawl.wacz.signing import create_signer
from browsercrawl.warc.records import HOLDS_SECRET_HEADER
from tests.support.archive_builder import (
    ResourceSpec,
    ResponseSpec,
    date_after_days,
    make_page_result,
    write_crawl,
)
from tests.support.external_tools import find_program
from tests.support.records import list_warc_files, read_records

SITE = "https://site.example/"
SECRET = [(HOLDS_SECRET_HEADER, "body")]
TSA_CONFIG = """
[tsa]
default_tsa = test
[test]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


def read_json(wacz, name):
    return json.loads(zipfile.ZipFile(wacz).read(name))


def read_decompressed_members(wacz):
    with zipfile.ZipFile(wacz) as package:
        members = {name: package.read(name) for name in package.namelist()}
    return b"".join(gzip.decompress(data) if name.endswith(".gz") else data for name, data in members.items())


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("series")
    write_crawl(root / "old", [ResponseSpec(SITE, b"page"), ResponseSpec(f"{SITE}unneeded", b"left behind")])
    items = [
        ResponseSpec(SITE, b"page", date=date_after_days(1)),
        ResourceSpec(f"urn:text:{SITE}", "Wörter".encode(), date=date_after_days(1)),
    ]
    pages = [
        make_page_result(f"{SITE}from", status=301, redirect=SITE),
        make_page_result(SITE, date_after_days(1), title="Home"),
    ]
    return write_crawl(root / "new", items, pages, since=root / "old", collection="News")


def test_a_package_lists_and_hashes_its_files_and_pages(directory, tmp_path):
    wacz = export_wacz(directory, tmp_path / "a.wacz").path
    manifest, package = read_json(wacz, "datapackage.json"), zipfile.ZipFile(wacz)
    assert (manifest["wacz_version"], manifest["title"], manifest["mainPageUrl"]) == ("1.1.1", "Home", SITE)
    assert len(manifest["resources"]) == len(package.namelist()) - 2
    for resource in manifest["resources"]:
        data = package.read(resource["path"])
        assert (resource["hash"], resource["bytes"]) == (
            f"sha256:{hashlib.sha256(data).hexdigest()}",
            len(data),
        )
    assert all(
        m.compress_type == zipfile.ZIP_STORED for m in package.infolist() if m.filename.endswith(".gz")
    )
    _, line = map(json.loads, package.read("pages/pages.jsonl").splitlines())
    assert (line["url"], line["text"]) == (SITE, "Wörter")


def test_a_package_holds_the_originals_that_it_needs_and_no_others(directory, tmp_path):
    wacz = export_wacz(directory, tmp_path / "a.wacz").path
    capture = Archive(wacz).find(SITE)
    assert (capture.is_revisit, capture.body()) == (True, b"page")
    assert b"left behind" not in read_decompressed_members(wacz)


def test_nothing_is_written_if_an_original_is_gone(tmp_path):
    old = write_crawl(tmp_path / "old", [ResponseSpec(SITE, b"page")])
    new = write_crawl(tmp_path / "new", [ResponseSpec(SITE, b"page")], since=old.path)
    list_warc_files(old.path)[0].unlink()
    with pytest.raises(MissingOriginalError):
        export_wacz(new)
    assert not list(new.path.glob("*wacz*"))


def test_secrets_are_withheld_without_include_secrets(tmp_path):
    items = [
        ResponseSpec(f"{SITE}before-it-was-known", b"token hunter2".ljust(1024)),
        ResponseSpec(SITE, b"token hunter2".ljust(1024), options={"extra_warc_headers": SECRET}),
        ResourceSpec(f"urn:text:{SITE}", b"your token is hunter2", fields=SECRET),
        ResourceSpec(f"urn:view:{SITE}", b"a picture of hunter2", "image/png", fields=SECRET),
        ResponseSpec(f"{SITE}public", b"public"),
    ]
    directory = write_crawl(tmp_path / "crawl", items, [make_page_result(SITE)])
    exported = export_wacz(directory)
    assert (exported.withheld, exported.captures) == (4, 1)
    assert b"hunter2" not in read_decompressed_members(exported.path)
    zipfile.ZipFile(exported.path).extractall(tmp_path / "unpacked")
    assert len(read_records(tmp_path / "unpacked")) == len(read_records(directory.path))
    assert read_decompressed_members(export_wacz(directory, include_secrets=True).path).count(b"hunter2") == 4


def test_a_secret_is_not_fetched_from_an_earlier_crawl(tmp_path):
    old = write_crawl(
        tmp_path / "old", [ResponseSpec(SITE, b"hunter2", options={"extra_warc_headers": SECRET})]
    )
    new = write_crawl(
        tmp_path / "new", [ResponseSpec(SITE, b"hunter2"), ResponseSpec(f"{SITE}public")], since=old.path
    )
    assert b"hunter2" not in read_decompressed_members(export_wacz(new).path)


@pytest.mark.parametrize("is_pruned", [False, True])
def test_secret_of_earlier_crawl_is_absent_from_renditions(tmp_path, is_pruned):
    old = write_crawl(
        tmp_path / "old", [ResponseSpec(SITE, b"hunter2", options={"extra_warc_headers": SECRET})]
    )
    items = [
        ResponseSpec(SITE, b"hunter2"),
        ResourceSpec(f"urn:text:{SITE}", b"hunter2 at noon"),
        ResponseSpec(f"{SITE}open"),
    ]
    pages = [make_page_result(SITE, title="Key hunter2"), make_page_result(f"{SITE}open", title="Open")]
    new = write_crawl(tmp_path / "new", items, pages, since=old.path)
    if is_pruned:
        prune_crawl(old, PruneSelection([".*"]))
    package = export_wacz(new).path
    assert b"hunter2" not in read_decompressed_members(package)
    assert [result.title for result in Archive(package).pages()] == [SITE, "Open"]
    assert next(Archive(export_wacz(new, include_secrets=True).path).pages()).title == "Key hunter2"


def test_the_package_of_a_private_crawl_is_private(tmp_path):
    directory = write_crawl(tmp_path / "crawl", [ResponseSpec(SITE, b"page")])
    directory.path.chmod(0o700)
    assert stat.S_IMODE(export_wacz(directory, tmp_path / "a.wacz").path.stat().st_mode) == 0o600


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A directory with keys for a signer and a timestamp service, and a function that runs openssl in it."""
    directory = tmp_path_factory.mktemp("keys")

    def openssl(line, data=b""):
        command = [find_program("openssl"), *line.split()]
        return subprocess.run(command, cwd=directory, input=data, capture_output=True, check=True).stdout

    new_key = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve"
    openssl(f"{new_key}:P-384 -subj /CN=archive.example -keyout signer.key -out signer.pem")
    usage = "extendedKeyUsage=critical,timeStamping"
    openssl(f"{new_key}:P-256 -subj /CN=tsa -keyout tsa.key -out tsa.pem -addext {usage}")
    (directory / "tsa.cnf").write_text(TSA_CONFIG)
    return directory, openssl


def export_signed(directory, target, **settings):
    wacz = export_wacz(directory, target, signer=create_signer(SigningSettings(**settings))).path
    digest = read_json(wacz, "datapackage-digest.json")
    assert digest["signedData"]["hash"] == digest["hash"]
    return digest["signedData"]


def test_a_key_alone_signs_anonymously(directory, keys, tmp_path):
    data = export_signed(directory, tmp_path / "a.wacz", key=keys[0] / "signer.key")
    assert set(data) == {"hash", "created", "software", "version", "signature", "publicKey"}
    raw_signature = base64.b64decode(data["signature"])
    signature = utils.encode_dss_signature(
        int.from_bytes(raw_signature[:48]), int.from_bytes(raw_signature[48:])
    )
    key = serialization.load_der_public_key(base64.b64decode(data["publicKey"]))
    key.verify(signature, data["hash"].encode(), ec.ECDSA(hashes.SHA256()))


def serve_timestamps(server, keys, alter=lambda response: response):
    path, openssl = keys

    def respond(handler):
        response = openssl("ts -reply -config tsa.cnf -queryfile /dev/stdin", handler.body)
        handler.reply(alter(response), "application/timestamp-reply")

    server.routes["/tsa"] = respond
    return {
        "key": path / "signer.key",
        "certificate": path / "signer.pem",
        "timestamp_url": server.url("/tsa"),
    }


def test_openssl_accepts_the_signature_and_its_timestamp(directory, keys, server, tmp_path):
    path, openssl = keys
    data = export_signed(directory, tmp_path / "a.wacz", **serve_timestamps(server, keys))
    assert data["domain"] == "archive.example"
    (path / "public").write_bytes(openssl("x509 -pubkey -noout", data["domainCert"].encode()))
    (path / "signature").write_bytes(base64.b64decode(data["signature"]))
    (path / "stamp").write_bytes(base64.b64decode(data["timeSignature"]))
    assert data["timestampCert"] == (path / "tsa.pem").read_text()
    assert b"OK" in openssl("dgst -sha256 -verify public -signature signature", data["hash"].encode())
    assert b"OK" in openssl(
        "ts -verify -data /dev/stdin -in stamp -CAfile tsa.pem", data["signature"].encode()
    )


@pytest.mark.parametrize("alter", [lambda stamp: stamp[:-3] + b"bad", lambda _: b"<html>"])
def test_invalid_timestamp_fails_export(directory, keys, server, tmp_path, alter):
    with pytest.raises(BrowsercrawlError, match="no valid timestamp"):
        export_signed(directory, tmp_path / "a.wacz", **serve_timestamps(server, keys, alter))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("key", "certificate", "message"),
    [
        ("absent", "signer.pem", "Cannot read"),
        ("signer.pem", "signer.pem", "no private key"),
        ("signer.key", "tsa.pem", "does not match"),
    ],
)
def test_wrong_key_files_are_named(keys, key, certificate, message):
    files = {"key": keys[0] / key, "certificate": keys[0] / certificate}
    with pytest.raises(UsageError, match=message):
        create_signer(SigningSettings(**files, timestamp_url="http://127.0.0.1/"))


def test_withheld_page_is_unreached_in_a_diff(tmp_path):
    response = ResponseSpec(SITE, b"hunter2", options={"extra_warc_headers": SECRET})
    directory = write_crawl(tmp_path, [response, ResponseSpec(f"{SITE}public")], [make_page_result(SITE)])
    package = Archive(export_wacz(directory).path)
    (change,) = compare_crawls(Archive(directory.path), package, ChangeSettings())
    assert change.change == "unreached"


def test_withheld_page_of_an_older_package_gets_its_code():
    line = {"url": SITE, "reason": "it holds a secret, so the package leaves it out, in whole or in part"}
    (page,) = parse_pages([json.dumps(line).encode()])
    assert page.codes == [WITHHELD_CODE]

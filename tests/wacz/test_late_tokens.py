"""The export of records that were written before their tokens were known."""

import gzip
import json

import pytest

from browsercrawl.archive.reader import Archive
from browsercrawl.archive.secret_filter import persist_tokens
from browsercrawl.util.redaction import Secrets
from browsercrawl.wacz.export import export_wacz
from tests.support.archive_builder import ResourceSpec, ResponseSpec, make_page_result, write_crawl
from tests.support.login_site import contains_any_secret, unpack_recursively

SITE = "https://site.example/"
TOKEN = "q7Lm2Xv9Rt4Kp8Wz"
LINK = f"{SITE}link?t={TOKEN}"


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    directory = tmp_path_factory.mktemp("late")
    old = write_crawl(
        directory / "old",
        [ResponseSpec(f"{SITE}{TOKEN}/logo", b"logo"), ResponseSpec(f"{SITE}old", TOKEN.encode())],
    )
    page_info = json.dumps({"url": SITE, "urls": {LINK: {"status": 200}}}).encode()
    items = [
        ResponseSpec(SITE, b"shell"),
        ResourceSpec(f"urn:text:{SITE}", f"Your key is {TOKEN}".encode()),
        ResourceSpec(f"urn:view:{SITE}", b"pixels of the key", "image/png"),
        ResourceSpec(f"urn:pageinfo:{SITE}", page_info, "application/json"),
        ResponseSpec(LINK, b"linked page"),
        ResourceSpec(f"urn:text:{LINK}", b"linked text"),
        ResponseSpec(f"{LINK}&again", b"linked page"),
        ResponseSpec(f"{SITE}logo", b"logo"),
        ResponseSpec(f"{SITE}old", TOKEN.encode()),
        ResponseSpec(f"{SITE}dump.gz", gzip.compress(TOKEN.encode("utf-16"))),
    ]
    new = write_crawl(
        directory / "new",
        items,
        [make_page_result(SITE, title=f"Key {TOKEN}"), make_page_result(LINK)],
        since=old.path,
    )
    with persist_tokens(secrets := Secrets(), new, []):
        secrets.add_token(TOKEN)
    return new


def test_token_is_absent_from_package(crawl):
    exported = export_wacz(crawl)
    parts = dict(unpack_recursively("", exported.path.read_bytes()))
    assert [
        name for name, data in parts.items() if contains_any_secret(data, [TOKEN, TOKEN.lower(), "pixels"])
    ] == []
    assert exported.withheld_from == [SITE, f"{SITE}dump.gz", f"{SITE}old"]


def test_redacted_records_stay_readable(crawl):
    archive, link = Archive(export_wacz(crawl).path), LINK.replace(TOKEN, "REDACTED")
    bodies = [archive.find(url).body() for url in (SITE, link, f"{link}&again", f"{SITE}logo")]
    assert bodies == [b"shell", b"linked page", b"linked page", b"logo"]
    assert json.loads(archive.rendition("pageinfo", SITE).body())["urls"] == {link: {"status": 200}}
    assert next((result.title, result.text) for result in archive.pages()) == ("Key REDACTED", None)
    assert {result.url: result.text for result in archive.pages()}[link] == "linked text"


def test_include_secrets_exports_records_unchanged(crawl, tmp_path):
    archive = Archive(export_wacz(crawl, tmp_path / "all.wacz", include_secrets=True).path)
    assert archive.find(LINK).body() == b"linked page"
    assert archive.find(f"{SITE}old").body() == TOKEN.encode()

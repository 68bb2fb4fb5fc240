import gzip
import json
import random
import zipfile

import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from browsercrawl.settings.sections import SigningSettings
from browsercrawl.verify.fixity import FixityCheck
from browsercrawl.verify.replay_index import ReplayIndex
from browsercrawl.wacz.export import export_wacz
from browsercrawl.wacz.signing import create_signer
from browsercrawl.warc.streams import chunks_to_stream
from tests.support.archive_builder import (
    ResourceSpec,
    ResponseSpec,
    date_after_days,
    make_page_result,
    write_crawl,
)
from tests.support.records import list_warc_files
from tests.verify.record_removal import remove_records
from tests.wacz.test_export import (
    keys,  # noqa: F401
    serve_timestamps,
)

SITE = "https://site.example/"
ITEMS = [
    ResponseSpec(SITE, b"the page"),
    ResponseSpec(f"{SITE}copy", b"the page", {"Content-Type": "text/plain"}),
    ResponseSpec(f"{SITE}noise", random.Random(1).randbytes(2500)),
    ResponseSpec(f"{SITE}search", b"found", post=("application/json", b'{"q": 1}')),
    ResourceSpec(f"urn:text:{SITE}", b"words"),
]


def check_fixity(path):
    return FixityCheck(ReplayIndex(path)).run()


@pytest.fixture
def directory(tmp_path):
    return write_crawl(tmp_path / "crawl", ITEMS, [make_page_result(SITE)])


def test_intact_crawl_and_package_pass(directory):
    for path in (directory.path, export_wacz(directory).path, *list_warc_files(directory.path)):
        result = check_fixity(path)
        assert (result.damage, result.records, result.index_entries, result.revisits) == ([], 10, 5, 1)


def test_flipped_byte_is_detected_at_any_offset(directory):
    (warc,) = list_warc_files(directory.path)
    data = warc.read_bytes()
    headers = [
        offset + step
        for offset in range(len(data))
        if data.startswith(b"\x1f\x8b\x08\0", offset)
        for step in range(10)
    ]
    for offset in {*headers, *range(0, len(data), 23), len(data) - 1}:
        warc.write_bytes(data[:offset] + bytes([data[offset] ^ 0xFF]) + data[offset + 1 :])
        result = check_fixity(directory.path)
        assert result.damaged, offset
        assert result.records >= 9, "one damaged record must not hide the others"


def test_payload_digest_mismatch_is_reported(directory, tmp_path):
    plain = gzip.decompress(list_warc_files(directory.path)[0].read_bytes())
    (tmp_path / "a.warc").write_bytes(plain.replace(b"found", b"fOund"))
    (damage,) = check_fixity(tmp_path / "a.warc").damage
    assert "digest does not match" in damage
    assert f"{SITE}search" in damage


@pytest.mark.parametrize(
    ("damage_lines", "expected"),
    [
        (lambda lines: lines[1:], "lacks the record"),
        (lambda lines: lines[::-1], "out of order"),
        (lambda lines: [lines[0].replace(b'"200"', b'"404"'), *lines[1:]], "no such record"),
        (lambda lines: [*lines, b"zzz\n"], "damaged line"),
    ],
)
def test_wrong_index_is_reported(directory, damage_lines, expected):
    directory.index_file.write_bytes(
        b"".join(damage_lines(directory.index_file.read_bytes().splitlines(keepends=True)))
    )
    assert expected in " ".join(check_fixity(directory.path).damage)


def test_deleted_or_truncated_file_is_reported(directory):
    (warc,) = list_warc_files(directory.path)
    warc.write_bytes(warc.read_bytes()[:-20])
    assert check_fixity(directory.path).damaged == 1
    warc.unlink()
    assert check_fixity(directory.path).damaged == 6


def test_truncated_open_file_is_not_damage(directory):
    (warc,) = list_warc_files(directory.path)
    warc.with_name(f"{warc.name}.open").write_bytes(warc.read_bytes()[:-20])
    warc.unlink()
    assert check_fixity(directory.path).damage == []


def test_revisit_without_original_is_reported(directory, tmp_path):
    later = write_crawl(
        tmp_path / "later", [ResponseSpec(SITE, b"the page", date=date_after_days(1))], since=directory.path
    )
    assert (check_fixity(later.path).damage, check_fixity(later.path).revisits) == ([], 1)
    remove_records(directory.path, lambda url, _: url == SITE)
    for path in (directory.path, later.path):
        (damage,) = check_fixity(path).damage
        assert "is a revisit" in damage


def test_another_tools_digests_are_understood(tmp_path):
    with (tmp_path / "a.warc.gz").open("wb") as file:
        writer, http_headers = WARCWriter(file), StatusAndHeaders("200 OK", [], protocol="HTTP/1.1")
        writer.write_record(
            writer.create_warc_record(
                SITE, "response", chunks_to_stream([b"body"]), http_headers=http_headers
            )
        )
    result = check_fixity(tmp_path / "a.warc.gz")
    assert (result.damage, result.records) == ([], 1)


def repack_wacz(wacz, name, change):
    with zipfile.ZipFile(wacz) as old, zipfile.ZipFile(wacz.with_name("new.wacz"), "w") as new:
        members = {member_name: old.read(member_name) for member_name in old.namelist()}
        for member_name, data in (members | {name: change(members.get(name))}).items():
            new.writestr(member_name, data)
    return wacz.with_name("new.wacz")


@pytest.mark.parametrize("name", ["pages/pages.jsonl", "datapackage.json", "extra.txt"])
def test_modified_wacz_member_is_reported(directory, name):
    damage = check_fixity(
        repack_wacz(export_wacz(directory).path, name, lambda data: (data or b"") + b"\n")
    ).damage
    assert name in damage[0]


def test_package_is_read_by_its_index_but_checked_without_it(directory):
    def remove_noise_entry(index):
        lines = gzip.decompress(index).splitlines(keepends=True)
        return gzip.compress(b"".join(line for line in lines if b"noise" not in line))

    replay_index = ReplayIndex(
        repack_wacz(export_wacz(directory).path, "indexes/index.cdx.gz", remove_noise_entry)
    )
    assert (replay_index.find(SITE).body(), replay_index.find(f"{SITE}noise")) == (b"the page", None)
    assert "index.cdx.gz" in FixityCheck(replay_index).run().damage[0]
    assert replay_index.find(f"{SITE}noise")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("indexes/index.cdx.gz", lambda index: index[:-9]),
        ("indexes/index.cdx.gz", lambda _: b"no gzip"),
        ("datapackage.json", lambda manifest: manifest.replace(b"browsercrawl", b"another tool")),
    ],
)
def test_package_without_valid_index_is_scanned(directory, name, change):
    wacz = repack_wacz(export_wacz(directory).path, name, change)
    assert list(ReplayIndex(wacz).entries()) == list(ReplayIndex(directory.path).entries())


@pytest.mark.parametrize("by_domain", [False, True])
def test_signature_is_checked(directory, keys, server, tmp_path, by_domain):  # noqa: F811
    settings = serve_timestamps(server, keys) if by_domain else {"key": keys[0] / "signer.key"}
    wacz, other = (
        export_wacz(
            directory, tmp_path / name, signer=create_signer(SigningSettings(**settings)), title=name
        ).path
        for name in ("a.wacz", "b.wacz")
    )
    result = check_fixity(wacz)
    assert result.damage == []
    assert result.signature.startswith("the key")

    other_signed_data = json.loads(zipfile.ZipFile(other).read("datapackage-digest.json"))["signedData"]
    for field in ("signature", "hash", *(["timeSignature"] if by_domain else [])):

        def swap_field(data, field=field):
            digest_data = json.loads(data)
            digest_data["signedData"][field] = other_signed_data[field]
            return json.dumps(digest_data)

        result = check_fixity(repack_wacz(wacz, "datapackage-digest.json", swap_field))
        assert "signature is invalid" in result.damage[0]
        assert result.signature is None

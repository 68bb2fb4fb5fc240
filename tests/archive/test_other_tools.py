"""ARC files, and WARC files as other tools write them."""

import gzip
import hashlib
import io

import pytest
from warcio.archiveiterator import ArchiveIterator

from browsercrawl.api import Archive, UsageError

RESPONSE = b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n"
DIGEST = f"sha1:{hashlib.sha1(b'shared').hexdigest()}"


def make_arc_record(url, content, extra_fields=""):
    return (
        f"{url} 192.0.2.1 19961231235959 text/plain {extra_fields}{len(content)}\n".encode() + content + b"\n"
    )


def make_warc_record(record_type, url, body=b"", digest=DIGEST):
    headers = f"WARC-Type: {record_type}\r\nWARC-Target-URI: {url}\r\nWARC-Date: 2014-01-01T00:00:00Z\r\n"
    headers += f"WARC-Payload-Digest: {digest}\r\nContent-Length: {len(RESPONSE + body)}\r\n"
    return f"WARC/1.0\r\n{headers}\r\n".encode() + RESPONSE + body + b"\r\n\r\n"


ARC_RECORDS = [
    make_arc_record(
        "filedesc://old.arc", b"1 0 Test\nURL IP-address Archive-date Content-type Archive-length\n"
    ),
    make_arc_record("dns:old.example", b"old.example. IN A 192.0.2.1"),
    make_arc_record("http://old.example/a b", RESPONSE + b"first"),
    make_arc_record("http://old.example/", RESPONSE + b"second"),
]


@pytest.mark.parametrize("name", ["old.arc", "old.arc.gz"])
def test_arc_file_is_read_as_warcio_reads_it(cli, tmp_path, name):
    data = b"".join(map(gzip.compress, ARC_RECORDS) if name.endswith(".gz") else ARC_RECORDS)
    (tmp_path / name).write_bytes(data)
    records = ArchiveIterator(io.BytesIO(data))
    expected_bodies = [record.content_stream().read() for record in records if record.http_headers]
    assert [capture.body() for capture in Archive(tmp_path / name).responses()] == expected_bodies
    capture = Archive(tmp_path).find("http://old.example/a b")
    assert (capture.body(), capture.status, capture.date.year) == (b"first", 200, 1996)
    cli.run("verify", tmp_path / name, "--fixity-only").expect(0)


def test_arc_version_2_is_read(tmp_path):
    record = make_arc_record("http://old.example/", RESPONSE + b"page", "200 checksum - 0 old.arc ")
    (tmp_path / "old.arc").write_bytes(ARC_RECORDS[0] + record)
    assert Archive(tmp_path / "old.arc").find("http://old.example/").body() == b"page"


def test_revisit_is_resolved_by_digest_and_may_refer_to_another_file(cli, tmp_path):
    (tmp_path / "first.warc").write_bytes(make_warc_record("response", "http://a.example/", b"shared"))
    unsupported_record = make_warc_record("response", "http://c.example/", b"other", "blake3:00")
    (tmp_path / "second.warc").write_bytes(
        make_warc_record("revisit", "http://b.example/") + unsupported_record
    )
    assert Archive(tmp_path).find("http://b.example/").body() == b"shared"
    output = cli.run("verify", tmp_path / "second.warc", "--fixity-only").expect(0).output
    assert "originals of 1 revisit" in output
    assert "1 record with an unsupported digest" in output


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [(b"\x28\xb5\x2f\xfd", "zstd"), (gzip.compress(b"".join(ARC_RECORDS)), "one gzip stream")],
    ids=["zstd", "gzip"],
)
def test_unsupported_compression_is_named(tmp_path, data, expected_message):
    (tmp_path / "archive").write_bytes(data)
    with pytest.raises(UsageError, match=expected_message):
        list(Archive(tmp_path / "archive"))

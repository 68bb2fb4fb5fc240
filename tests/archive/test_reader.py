import gzip
import io
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from browsercrawl.archive.reader import Archive, MissingOriginalError
from browsercrawl.errors import UsageError
from browsercrawl.util.dates import parse_period
from browsercrawl.wacz.export import export_wacz
from browsercrawl.warc.cdxj import CdxjEntry
from browsercrawl.warc.decoding import DecodingError
from browsercrawl.warc.records import DamagedArchiveError
from tests.support.archive_builder import (
    ResourceSpec,
    ResponseSpec,
    date_after_days,
    make_page_result,
    write_crawl,
)
from tests.support.records import list_warc_files

SITE = "https://site.example/"
GZIP_HEADERS = {"Content-Type": "text/plain; charset=iso-8859-1", "Content-Encoding": "gzip"}
CAFE = gzip.compress("café €".encode("cp1252"))
LARGE = b"0123456789" * 400_000
ITEMS = [
    ResponseSpec(SITE, b"monday"),
    ResponseSpec(SITE, b"wednesday", date=date_after_days(2)),
    ResponseSpec(SITE, b"wed", status=206, date=date_after_days(3)),
    ResponseSpec(f"{SITE}caf%C3%A9", CAFE, GZIP_HEADERS),
    ResponseSpec(f"{SITE}copy", CAFE, GZIP_HEADERS | {"X-Own": "yes"}),
    ResponseSpec(f"{SITE}Copy", b"another page"),
    ResponseSpec(f"{SITE}broken", b"not gzip", GZIP_HEADERS),
    ResponseSpec(
        f"{SITE}malformed",
        gzip.compress(b"plain"),
        header_bytes=b"http/1.1 200\nContent-Encoding :\n gzip\nodd\n\n",
    ),
    ResponseSpec(f"{SITE}large", LARGE, {"Content-Type": "text/plain"}),
    ResponseSpec(f"{SITE}api", b"one", post=("application/json", b'{"q": 1}')),
    ResponseSpec(f"{SITE}api", b"two", post=("application/json", b'{"q": 2}')),
    ResourceSpec(f"urn:text:{SITE}#/a", b"route a"),
    ResourceSpec(f"urn:text:{SITE}#/b", b"route b"),
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_crawl(tmp_path_factory.mktemp("crawl"), ITEMS, [make_page_result(SITE)])


@pytest.fixture(scope="module", params=["directory", "no index", "warc", "warcs", "plain warc", "wacz"])
def archive(request, directory, tmp_path_factory):
    temp_directory, (warc,) = tmp_path_factory.mktemp("forms"), list_warc_files(directory.path)
    match request.param:
        case "no index":
            shutil.copytree(directory.path, temp_directory / "crawl", ignore=shutil.ignore_patterns("*.cdxj"))
            return Archive(temp_directory / "crawl")
        case "plain warc":
            (temp_directory / "plain.warc").write_bytes(gzip.decompress(warc.read_bytes()))
            return Archive(temp_directory / "plain.warc")
        case "wacz":
            return Archive(export_wacz(directory, temp_directory / "crawl.wacz").path)
    return Archive(
        {"directory": directory.path, "warc": warc, "warcs": directory.warc_directory}[request.param]
    )


def test_iteration_gives_every_capture_in_order(archive):
    expected = [getattr(item, "body", None) or item.data for item in ITEMS]
    assert [capture.open(raw=True).read() for capture in archive] == expected
    assert [capture.method for capture in archive].count("POST") == 2
    paths = [capture.url.removeprefix(SITE) for capture in archive.responses("text/plain", 200)]
    assert paths == ["caf%C3%A9", "copy", "broken", "large"]
    assert archive.find(f"{SITE}large").body() == LARGE


def test_find_returns_latest_complete_capture_by_date(archive):
    bodies = [
        archive.find(SITE, at).body() for at in (None, "2020", "2026-05-18", "2026-05-19", date_after_days(9))
    ]
    assert bodies == [b"wednesday", b"monday", b"monday", b"wednesday", b"wednesday"]


def test_find_distinguishes_urls_with_same_key(archive):
    assert archive.find(f"{SITE}Copy#anchor").body() == b"another page"
    assert archive.find(f"{SITE}COPY") is None
    assert archive.rendition("text", f"{SITE}#/a").text() == "route a"
    assert archive.find(f"{SITE}api") is None
    assert (
        archive.find(f"{SITE}api", method="POST", body=b'{"q":1}', content_type="application/json").body()
        == b"one"
    )


def test_a_revisit_has_its_own_headers_and_the_original_body(archive):
    copy = archive.find(f"{SITE}copy")
    assert (copy.is_revisit, copy.header("X-Own"), copy.text()) == (True, "yes", "café €")
    assert copy.original.url == archive.find(f"{SITE}café").url


def test_undecodable_body_raises(archive):
    assert archive.find(f"{SITE}malformed").body() == b"plain"
    with pytest.raises(DecodingError):
        archive.find(f"{SITE}broken").body()


@pytest.mark.parametrize("is_gzipped", [True, False])
def test_another_tools_warc_is_read(tmp_path, is_gzipped):
    compressed = gzip.compress(b"hello")
    chunked = b"3\r\n%s\r\n%x\r\n%s\r\n0\r\nExpires: 0\r\n\r\n" % (
        compressed[:3],
        len(compressed) - 3,
        compressed[3:],
    )
    headers = [("Transfer-Encoding", "chunked"), ("Content-Encoding", "gzip")]
    with (tmp_path / "other.warc").open("wb") as file:
        writer = WARCWriter(file, gzip=is_gzipped)
        http = StatusAndHeaders("200 OK", headers, protocol="HTTP/1.1")
        response = writer.create_warc_record(SITE, "response", io.BytesIO(chunked), http_headers=http)
        post = StatusAndHeaders("POST / HTTP/1.1", [], is_http_request=True)
        post_response = writer.create_warc_record(SITE, "response", io.BytesIO(b"HTTP/1.1 201 OK\n\nposted"))
        writer.write_record(response)
        writer.write_request_response_pair(
            writer.create_warc_record(SITE, "request", http_headers=post), post_response
        )
        fields = response.rec_headers
        digest, date = fields["WARC-Payload-Digest"], fields["WARC-Date"]
        writer.write_record(writer.create_revisit_record(f"{SITE}again", digest, SITE, date))
    captures = [(c.method, c.status, c.body()) for c in Archive(tmp_path / "other.warc")]
    assert captures == [("GET", 200, b"hello"), ("POST", 201, b"posted"), ("GET", 200, b"hello")]
    assert Archive(tmp_path / "other.warc").find(SITE).open(raw=True).read() == compressed


def test_a_long_history_is_not_read_again_for_each_revisit(tmp_path, monkeypatch):
    bodies = [b"version %d" % (number % 7) for number in range(60)]
    write_crawl(
        tmp_path,
        [ResponseSpec(SITE, body, date=date_after_days(number)) for number, body in enumerate(bodies)],
    )
    parse = Mock(wraps=CdxjEntry.parse)
    monkeypatch.setattr(CdxjEntry, "parse", parse)
    assert [capture.body() for capture in Archive(tmp_path)] == bodies
    assert parse.call_count == len(bodies)


def test_a_revisit_whose_original_is_gone_is_reported(tmp_path):
    write_crawl(
        tmp_path,
        [ResponseSpec(SITE, b"same" * 256), ResponseSpec(f"{SITE}copy", b"same" * 256)],
        warc={"max_bytes": 1},
    )
    list_warc_files(tmp_path)[0].unlink()
    with pytest.raises(MissingOriginalError, match="copy"):
        Archive(tmp_path).find(f"{SITE}copy").body()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-30], "truncated"),
        (lambda data: data[:-6] + bytes(6), "corrupt"),
        (lambda data: gzip.compress(gzip.decompress(data), 1), "gunzip"),
        (lambda data: b"PK" + data, "damaged WACZ"),
        (lambda _: b"<html>", "neither a WARC, an ARC nor"),
    ],
)
def test_damaged_file_error_names_cause(directory, tmp_path, damage, message):
    (tmp_path / "file").write_bytes(damage(list_warc_files(directory.path)[0].read_bytes()))
    with pytest.raises((DamagedArchiveError, UsageError), match=message):
        list(Archive(tmp_path / "file"))


def test_reading_loads_no_browser_and_no_proxy(directory):
    script = (
        "import sys; from browsercrawl.archive.reader import Archive;"
        f"Archive(sys.argv[1]).find({SITE!r}).body();"
        "assert not {'playwright', 'mitmproxy', 'pydantic', 'sqlalchemy', 'warcio'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, directory.path], check=True)


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("2026", "2026-01-01T00:00:00", "2027-01-01T00:00:00"),
        ("2026-12", "2026-12-01T00:00:00", "2027-01-01T00:00:00"),
        (" 2026/5/7", "2026-05-07T00:00:00", "2026-05-08T00:00:00"),
        ("2026-05-07 14:30", "2026-05-07T14:30:00", "2026-05-07T14:31:00"),
        ("20260507143005", "2026-05-07T14:30:05", "2026-05-07T14:30:06"),
        ("2026-05-07T16:30:05+02:00", "2026-05-07T14:30:05", "2026-05-07T14:30:06"),
    ],
)
def test_parse_period(text, start, end):
    assert [date.isoformat() for date in parse_period(text)] == [f"{start}+00:00", f"{end}+00:00"]


@pytest.mark.parametrize("text", ["01/02/2026", "2026-13", "yesterday", "", "9999"])
def test_ambiguous_date_is_rejected(text):
    with pytest.raises(UsageError, match="year first"):
        parse_period(text)

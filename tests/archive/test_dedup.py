import shutil

import pytest

from browsercrawl.archive.previous_crawl import find_previous_capture
from browsercrawl.archive.reader import Archive
from browsercrawl.errors import UsageError
from tests.support.archive_builder import ResourceSpec, ResponseSpec, date_after_days, write_crawl
from tests.support.records import list_warc_files, read_records

SITE = "https://site.example/"
HEADERS_WITH_ETAG = {"Content-Type": "text/html", "ETag": '"v1"'}


def read_captures(directory):
    return [r for r in read_records(directory.path) if r.type in ("response", "revisit", "resource")]


def read_capture_types(directory):
    return [capture.type for capture in read_captures(directory)]


def test_small_page_refers_only_to_its_own_url(tmp_path):
    responses = [
        ResponseSpec(SITE, b"x"),
        ResponseSpec(SITE, b"x", date=date_after_days(1)),
        ResponseSpec(f"{SITE}b", b"x"),
    ]
    assert read_capture_types(write_crawl(tmp_path, responses)) == ["response", "revisit", "response"]


def test_a_repeated_payload_refers_to_the_first(tmp_path):
    original, revisit = read_captures(
        write_crawl(
            tmp_path,
            [ResponseSpec(SITE, b"x" * 1024), ResponseSpec(f"{SITE}b", b"x" * 1024, date=date_after_days(1))],
        )
    )
    assert revisit.fields["WARC-Profile"].endswith("/1.1/revisit/identical-payload-digest")
    assert (revisit.payload, revisit.status) == (b"", 200)
    for reference, own in [("", "Record-ID"), ("-Target-URI", "Target-URI"), ("-Date", "Date")]:
        assert revisit.fields[f"WARC-Refers-To{reference}"] == original.fields[f"WARC-{own}"]
    assert revisit.fields["WARC-Payload-Digest"] == original.fields["WARC-Payload-Digest"]


@pytest.mark.parametrize(
    "first",
    [
        ResponseSpec(SITE, b"x", options={"truncated": "time"}),
        ResponseSpec(SITE, b"x", status=206),
        ResponseSpec(SITE, b"x", post=("text/plain", b"q")),
        ResponseSpec(SITE, b"x", {"Content-Encoding": "br"}),
    ],
)
def test_unreplayable_response_is_never_an_original(tmp_path, first):
    assert (
        read_capture_types(write_crawl(tmp_path / "one", [first, ResponseSpec(SITE, b"x")]))
        == ["response"] * 2
    )
    write_crawl(tmp_path / "old", [first])
    assert read_capture_types(
        write_crawl(tmp_path / "new", [ResponseSpec(SITE, b"x")], since=tmp_path / "old")
    ) == ["response"]


@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9])]
)
def test_a_missing_or_damaged_record_is_never_an_original(tmp_path, damage):
    old = write_crawl(tmp_path / "old", [ResponseSpec(SITE, b"x", HEADERS_WITH_ETAG)])
    damage(list_warc_files(old.path)[0])
    assert find_previous_capture(Archive(old.path), SITE) is None
    assert read_capture_types(write_crawl(tmp_path / "new", [ResponseSpec(SITE, b"x")], since=old.path)) == [
        "response"
    ]


def test_dedup_false_writes_no_revisits(tmp_path):
    old = write_crawl(tmp_path / "old", [ResponseSpec(SITE, b"x")])
    new = write_crawl(tmp_path / "new", [ResponseSpec(SITE, b"x")] * 2, since=old.path, dedup=False)
    assert read_capture_types(new) == ["response"] * 2
    assert not old.lineage_file.exists()


def test_resumed_crawl_deduplicates_against_earlier_run(tmp_path):
    write_crawl(tmp_path, [ResponseSpec(SITE, b"x" * 1024)])
    assert sorted(read_capture_types(write_crawl(tmp_path, [ResponseSpec(f"{SITE}b", b"x" * 1024)]))) == [
        "response",
        "revisit",
    ]


def test_a_series_of_recrawls_stores_a_payload_once_and_can_be_moved(tmp_path):
    series, previous = tmp_path / "series", None
    for number, status in enumerate([200, 304, 200, 304]):
        response = ResponseSpec(
            SITE, b"" if status == 304 else b"page", HEADERS_WITH_ETAG, status, date_after_days(number)
        )
        items = [response, ResourceSpec(f"urn:text:{SITE}", b"text", date=date_after_days(number))]
        directory = write_crawl(series / str(number), items, since=previous)
        assert read_capture_types(directory) == (["revisit"] * 2 if previous else ["response", "resource"])
        previous = directory.path
    assert read_captures(directory)[0].fields["WARC-Profile"].endswith("server-not-modified")
    assert read_records(directory.path)[3].payload.startswith(b"HTTP/1.1 304")

    last = Archive(shutil.move(series, tmp_path / "moved") / "3")
    assert [(c.status, c.media_type, c.body()) for c in last] == [
        (200, "text/html", b"page"),
        (None, "text/plain", b"text"),
    ]


NOON, ONE = "Sun, 17 May 2026 12:00:00 GMT", "Sun, 17 May 2026 13:00:00 GMT"


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"ETag": '"a"'}, [("If-None-Match", '"a"')]),
        ({"Last-Modified": NOON, "Date": ONE}, [("If-Modified-Since", NOON)]),
        ({"Last-Modified": NOON, "Date": NOON}, None),
        ({"ETag": '"a"', "Set-Cookie": "needed=1"}, None),
        ({}, None),
    ],
)
def test_conditional_headers_need_safe_validator(tmp_path, headers, expected):
    previous_capture = find_previous_capture(
        Archive(write_crawl(tmp_path, [ResponseSpec(SITE, b"x", headers)]).path), SITE
    )
    assert (previous_capture and previous_capture.conditional_headers) == expected


def test_since_must_differ_from_out(tmp_path):
    with pytest.raises(UsageError, match="same directory"):
        write_crawl(tmp_path, [], since=tmp_path)

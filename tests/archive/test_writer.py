import asyncio
import errno
import gc
import gzip
import json
import os
import random
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from browsercrawl.archive import writer as writer_module
from browsercrawl.archive.repair import repair_crawl
from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.errors import StorageError, UsageError
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory, acquire_directory_lock, is_locked
from browsercrawl.warc.builder import RecordBuilder
from tests.support.archive_builder import (
    START,
    ResourceSpec,
    ResponseSpec,
    create_crawl_directory,
    write_crawl,
)
from tests.support.records import list_warc_files, read_records

SITE = "https://site.example/"
RANDOM_BYTES = random.Random(1).randbytes(3_000_000)
IRREGULAR_HEADERS = (
    b"HTTP/1.1 302 Trouv\xe9\r\nLocation:   https://e.example/\xc3\xa9?a=b\t\r\nX: a\r\n b\r\nodd\r\n\r\n"
)
ITEMS = [
    ResponseSpec(
        SITE, b"<p>text</p>" * 300_000, options={"ip_address": "192.0.2.7", "protocols": ["h2", "tls/1.3"]}
    ),
    ResponseSpec(f"{SITE}odd", b"moved", header_bytes=IRREGULAR_HEADERS),
    ResponseSpec(f"{SITE}packed", gzip.compress(RANDOM_BYTES, 1), {"Content-Encoding": "gzip"}),
    ResponseSpec(f"{SITE}api", b"{}", post=("application/json", b'{"q": 1}')),
    ResponseSpec(f"{SITE}api", b"[]", post=("application/json", b'{"q": 2}')),
    ResponseSpec(f"{SITE}copy", b"<p>text</p>" * 300_000),
    ResponseSpec(f"{SITE}empty", status=204),
    ResponseSpec(f"{SITE}cut", b"begin", options={"truncated": "time"}),
    ResourceSpec(f"urn:view:{SITE}", RANDOM_BYTES[:9000], "image/png"),
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_crawl(tmp_path_factory.mktemp("crawl"), ITEMS)


@pytest.mark.parametrize("checker", [["warcio", "check"], ["fastwarc", "check", "-q", "--verify-payloads"]])
def test_external_checkers_accept_every_record_type(directory, checker):
    program = Path(sys.executable).with_name(checker[0])
    subprocess.run([program, *checker[1:], *list_warc_files(directory.path)], check=True)


def test_bodies_and_headers_are_stored_exactly(directory):
    stored = [r.payload for r in read_records(directory.path) if r.type == "response"]
    assert stored == [item.body for item in ITEMS[:-1] if not item.url.endswith("copy")]
    assert IRREGULAR_HEADERS + b"moved" in gzip.decompress(list_warc_files(directory.path)[0].read_bytes())


def test_request_and_response_are_linked(directory):
    _, request, response, *_ = read_records(directory.path)
    assert request.fields["WARC-Concurrent-To"] == response.fields["WARC-Record-ID"]
    assert response.fields["WARC-Concurrent-To"] == request.fields["WARC-Record-ID"]
    assert request.fields["WARC-Date"] == response.fields["WARC-Date"] == "2026-05-17T12:00:00.000Z"
    assert response.fields["WARC-IP-Address"] == "192.0.2.7"
    assert [value for name, value in response.fields.headers if name == "WARC-Protocol"] == ["h2", "tls/1.3"]


def test_each_index_line_locates_one_gzip_member(directory):
    lines = directory.index_file.read_bytes().splitlines()
    assert lines == sorted(lines)
    assert len(lines) == len(ITEMS)
    for line in lines:
        entry = json.loads(line.split(b" ", 2)[2])
        data = (directory.warc_directory / entry["filename"]).read_bytes()[int(entry["offset"]) :][
            : int(entry["length"])
        ]
        member = gzip.decompress(data)
        assert member.count(b"WARC/1.1\r\n") == 1
        assert f"WARC-Target-URI: {entry['url']}\r\n".encode() in member
    keys = [line.split()[0].decode() for line in lines]
    assert [key for key in keys if "api" in key] == [
        f"example,site)/api?__wb_method=post&q={n}" for n in (1, 2)
    ]


def test_text_from_a_page_cannot_add_a_field(tmp_path):
    write_crawl(tmp_path, [ResourceSpec("urn:text:a b\r\nWARC-Type: forged", b"x")])
    assert read_records(tmp_path)[1].url == "urn:text:a%20b%0D%0AWARC-Type:%20forged"


def test_files_rotate_by_size(tmp_path):
    items = [ResponseSpec(f"{SITE}{n}", b"%d" % n) for n in range(3)]
    write_crawl(tmp_path, items, warc={"max_bytes": 1}, collection="news")
    records = read_records(tmp_path)
    assert [r.type for r in records] == ["warcinfo", "request", "response"] * 3
    for info in records[::3]:
        assert info.fields["WARC-Filename"] == info.file.name
        assert info.file.name.startswith("news-20")
        assert b"software: browsercrawl/" in info.payload


def run_with_writer(path, script, **values):
    settings = Settings(**values)
    directory = create_crawl_directory(path, settings)

    async def run():
        async with ArchiveWriter(directory, settings) as writer:
            await script(writer, directory)

    asyncio.run(run())
    return directory


def test_an_idle_file_is_closed_by_age(tmp_path):
    async def script(writer, directory):
        await ResponseSpec(SITE, b"x").write(writer)
        async with asyncio.timeout(60):
            while not list_warc_files(directory.path):  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    run_with_writer(tmp_path, script, warc={"max_seconds": 0.05})
    assert len(read_records(tmp_path)) == 3


def test_a_file_is_open_until_closed_and_readable_meanwhile(tmp_path):
    async def script(writer, directory):
        await ResponseSpec(SITE, b"same").write(writer)
        written = await ResponseSpec(f"{SITE}again", b"same", {"Content-Type": "text/plain"}).write(writer)
        assert [path.suffix for path in directory.warc_directory.iterdir()] == [".open"]
        with writer.open_response(written.location) as (header_bytes, body):
            assert (written.is_revisit, b"text/plain" in header_bytes, body.read()) == (True, True, b"same")

    directory = run_with_writer(tmp_path, script)
    assert [path.suffix for path in directory.warc_directory.iterdir()] == [".gz"]
    assert not directory.journal_directory.exists()


def test_a_second_run_overwrites_nothing(tmp_path):
    write_crawl(tmp_path, [ResponseSpec(SITE, b"first")])
    write_crawl(tmp_path, [ResponseSpec(SITE, b"second")])
    assert {r.payload for r in read_records(tmp_path) if r.type == "response"} == {b"first", b"second"}
    assert len((tmp_path / "index.cdxj").read_bytes().splitlines()) == 2


def test_small_records_do_not_wait_for_a_huge_one(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "LARGE_BODY_BYTES", 1000)
    small_is_synced, write = threading.Event(), RecordBuilder.write_to

    def write_when_released(builder, output):
        assert builder.payload_size < 1000 or small_is_synced.wait(60)
        return write(builder, output)

    async def script(writer, _):
        huge = asyncio.create_task(ResponseSpec(f"{SITE}huge", RANDOM_BYTES).write(writer))
        await asyncio.sleep(0)
        await ResponseSpec(SITE, b"small").write(writer)
        await writer.sync()
        small_is_synced.set()
        await huge

    monkeypatch.setattr(RecordBuilder, "write_to", write_when_released)
    run_with_writer(tmp_path, script)
    assert {r.payload for r in read_records(tmp_path) if r.type == "response"} == {b"small", RANDOM_BYTES}


def test_a_spooled_body_has_no_name_on_disk(tmp_path):
    async def script(writer, directory):
        body = writer.create_body()
        body.write(RANDOM_BYTES)
        assert os.fstat(body.rewind().fileno()).st_nlink == 0
        assert not list(directory.warc_directory.iterdir())
        await writer.write_resource("urn:x", "video/mp4", body, START)

    run_with_writer(tmp_path, script)
    assert read_records(tmp_path)[1].payload == RANDOM_BYTES


def test_failed_write_fails_later_writes(tmp_path, monkeypatch):
    def fill_the_disk(_, output):
        output.write(b"\x1f\x8b\x08half a record")
        raise OSError(errno.ENOSPC, "No space left on device")

    async def script(writer, _):
        await ResponseSpec(SITE, b"kept").write(writer)
        with monkeypatch.context() as patch:
            patch.setattr(RecordBuilder, "write_to", fill_the_disk)
            with pytest.raises(StorageError, match="No space left"):
                await ResponseSpec(f"{SITE}lost", b"lost").write(writer)
        for attempt in (writer.sync(), ResponseSpec(f"{SITE}later").write(writer)):
            with pytest.raises(StorageError):
                await attempt

    with pytest.raises(StorageError):
        run_with_writer(tmp_path, script)
    repair_crawl(CrawlDirectory(tmp_path))
    assert [r.payload for r in read_records(tmp_path) if r.type == "response"] == [b"kept"]


@pytest.mark.parametrize("is_disk_full", [False, True])
def test_write_survives_caller_cancellation(tmp_path, monkeypatch, caplog, is_disk_full):
    callers_cancelled, write = threading.Event(), RecordBuilder.write_to

    def write_when_released(builder, output):
        assert callers_cancelled.wait(60)
        if is_disk_full:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(builder, output)

    async def script(writer, _):
        callers = [
            asyncio.create_task(ResponseSpec(SITE, body).write(writer)) for body in (b"begun", b"queued")
        ]
        await asyncio.sleep(0)
        for caller in callers:
            caller.cancel()
        await asyncio.wait(callers)
        callers_cancelled.set()

    monkeypatch.setattr(RecordBuilder, "write_to", write_when_released)
    if is_disk_full:
        with pytest.raises(StorageError, match="No space left"):
            run_with_writer(tmp_path, script)
    else:
        run_with_writer(tmp_path, script)
        assert [r.payload for r in read_records(tmp_path) if r.type == "response"] == [b"begun", b"queued"]
    gc.collect()  # a future logs an unretrieved exception when it is collected
    assert caplog.messages == []


def test_directory_lock_is_exclusive(tmp_path):
    directory = CrawlDirectory(tmp_path)
    assert not is_locked(directory)
    with acquire_directory_lock(directory):
        assert is_locked(directory)
        with pytest.raises(UsageError, match=f"process {os.getpid()}"), acquire_directory_lock(directory):
            pass
    assert not is_locked(directory)


@pytest.mark.parametrize(
    ("job", "message"), [(None, "no job.yaml"), ("a: 1", "format_version"), ("format_version: 99", "newer")]
)
def test_open_existing_checks_format_version(tmp_path, job, message):
    if job:
        (tmp_path / "job.yaml").write_text(job)
    with pytest.raises(UsageError, match=message):
        CrawlDirectory.open_existing(tmp_path)

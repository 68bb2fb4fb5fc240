import gzip
import io
import random
import shutil
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.archive import index
from browsercrawl.archive.index import search_sorted_lines
from browsercrawl.archive.repair import reindex_crawl, repair_crawl
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.warc.records import WarcSource
from tests.support.archive_builder import ResourceSpec, ResponseSpec, write_crawl
from tests.support.records import list_warc_files, read_records

SITE = "https://site.example/"
ITEMS = [
    ResponseSpec(SITE, b"<p>text</p>" * 400),
    ResponseSpec(f"{SITE}copy", b"<p>text</p>" * 400),
    ResponseSpec(f"{SITE}api", b"{}", post=("application/x-www-form-urlencoded", b"q=a+b")),
    ResponseSpec(
        f"{SITE}packed", gzip.compress(random.Random(2).randbytes(2500)), {"Content-Encoding": "gzip"}
    ),
    ResourceSpec(f"urn:text:{SITE}", b"text"),
]


@pytest.fixture(scope="module")
def intact_crawl(tmp_path_factory):
    return write_crawl(tmp_path_factory.mktemp("intact"), ITEMS)


def find_member_ends(data):
    ends, remainder = [], data
    while remainder:
        member = zlib.decompressobj(31)
        member.decompress(remainder)
        remainder = member.unused_data
        ends.append(len(data) - len(remainder))
    return ends


def read_index_lines_within(directory, size):
    def end(line):
        return sum(int(line.split(b'"%s": "' % name)[1].split(b'"')[0]) for name in (b"offset", b"length"))

    return [line for line in directory.index_file.read_bytes().splitlines(True) if end(line) <= size]


@given(st.data(), st.sampled_from([b"", b"\0" * 5000, b"\xff" * 9]), st.booleans())
def test_truncation_at_any_byte_keeps_complete_records(intact_crawl, tmp_path_factory, data, filler, is_open):
    (source,) = list_warc_files(intact_crawl.path)
    original = source.read_bytes()
    ends = find_member_ends(original)
    truncated_size = data.draw(st.integers(0, len(original)) | st.sampled_from(ends).map(lambda end: end - 1))
    damaged = original[:truncated_size] + filler
    expected_size = max((end for end in ends if damaged[:end] == original[:end]), default=0)
    directory = CrawlDirectory(
        shutil.copytree(intact_crawl.path, tmp_path_factory.mktemp("damaged") / "crawl")
    )
    path = directory.warc_directory / source.name
    path.write_bytes(damaged)
    if is_open:  # its journal is ahead of it, and also truncated
        path.rename(f"{path}.open")
        directory.journal_directory.mkdir()
        (directory.journal_directory / f"{source.name}.cdxj").write_bytes(
            directory.index_file.read_bytes()[:-9]
        )
        directory.index_file.unlink()
    else:  # a closed file is synced, so it can only have been truncated
        path.write_bytes(original[:truncated_size])
        expected_size = max((end for end in ends if end <= truncated_size), default=0)

    repair_crawl(directory)

    assert [file.read_bytes() for file in directory.warc_directory.iterdir()] == (
        [original[:expected_size]] if expected_size else []
    )
    assert len(read_records(directory.path)) == sum(end <= expected_size for end in ends)
    assert directory.index_file.read_bytes() == b"".join(read_index_lines_within(intact_crawl, expected_size))
    assert repair_crawl(directory) == []


def test_closed_files_are_not_read_again(tmp_path, monkeypatch):
    directory = write_crawl(tmp_path, ITEMS, warc={"max_bytes": 1})
    before, read, sizes = directory.index_file.read_bytes(), WarcSource.read, []
    monkeypatch.setattr(
        WarcSource, "read", lambda *arguments: sizes.append(len(data := read(*arguments))) or data
    )
    assert repair_crawl(directory) == []
    assert (sum(sizes), directory.index_file.read_bytes()) == (0, before)


def test_the_index_is_rebuilt_from_the_warcs_alone(tmp_path):
    directory = write_crawl(tmp_path, ITEMS, warc={"max_bytes": 2000})
    written = directory.index_file.read_bytes()
    directory.index_file.write_bytes(b"nonsense\n")
    reindex_crawl(directory)
    assert directory.index_file.read_bytes() == written


def test_damage_inside_closed_file_is_not_truncated(tmp_path):
    directory = write_crawl(tmp_path, ITEMS)
    (path,) = list_warc_files(tmp_path)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)
    (message,) = reindex_crawl(directory)
    assert "damaged at byte" in message
    assert repair_crawl(directory) == [message]
    assert path.read_bytes() == data


LINES = st.lists(st.text("abc", min_size=1, max_size=4).map(lambda text: f"{text}\n".encode()))


@given(LINES)
def test_sorting_spills_to_disk_and_still_sorts(lines):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "SORT_RUN_BYTES", 10)
        assert list(index.sort_unique_lines(lines)) == sorted(set(lines))


@given(LINES, st.text("abc", min_size=1, max_size=3), st.integers(0, 6000))
def test_binary_search_matches_linear_scan(lines, prefix, padding):
    lines = sorted(line[:-1] + b" " * padding + b"\n" for line in lines)
    expected = [line for line in lines if line.startswith(prefix.encode())]
    assert list(search_sorted_lines(io.BytesIO(b"".join(lines)), prefix.encode())) == expected

import re
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.console import log_reader
from browsercrawl.console.log_reader import LogLine, LogReader

LINE_LISTS = st.lists(st.text("ab é", max_size=30), max_size=25)
PARTIAL_LINES = st.text("ab", max_size=40)


def use_small_blocks():
    return patch.multiple(log_reader, BLOCK_SIZE=16, _FINGERPRINT_SIZE=16)


def write_log(factory, lines, partial_line=""):
    path = factory.mktemp("log") / "log"
    path.write_text("".join(f"{line}\n" for line in lines) + partial_line, "utf-8")
    return path


@given(
    LINE_LISTS,
    PARTIAL_LINES,
    st.integers(1, 30),
    st.integers(1, 5),
    st.sampled_from(["", "a", "^b", "a$", "^$", r"a\sb", "a[^é]*b"]),
)
def test_pagination_matches_linear_search(tmp_path_factory, texts, partial_line, first, count, regex):
    matches, line = [], first
    with use_small_blocks(), LogReader(write_log(tmp_path_factory, texts, partial_line)) as reader:
        while line:
            log_page = reader.read_page(line, count, regex)
            matches, line = matches + log_page.lines, log_page.next
    assert matches == [
        LogLine(n, text) for n, text in enumerate(texts, 1) if n >= first and re.search(regex, text)
    ]


@given(LINE_LISTS, PARTIAL_LINES, st.integers(1, 30))
def test_tail_excludes_partial_line(tmp_path_factory, texts, partial_line, count):
    with use_small_blocks(), LogReader(write_log(tmp_path_factory, texts, partial_line)) as reader:
        assert [line.decode() for line in reader.read_last_lines(count)] == texts[-count:]
        assert reader.find_tail_start(count) == max(len(texts) - count, 0) + 1


@given(
    st.lists(st.integers(10, 20)).map(sorted),
    st.integers(10, 21),
    st.sampled_from(["{} 200", '{{"ts": "{}"}}']),
)
def test_time_lookup_finds_first_line_at_or_after_time(tmp_path_factory, seconds, target_second, line_format):
    format_timestamp = "2026-05-17T12:00:{}.000Z".format
    with (
        use_small_blocks(),
        LogReader(
            write_log(tmp_path_factory, [line_format.format(format_timestamp(second)) for second in seconds])
        ) as reader,
    ):
        assert (
            reader.find_line_at_time(format_timestamp(target_second))
            == sum(second < target_second for second in seconds) + 1
        )


def test_rewritten_file_invalidates_line_count_cache(tmp_path):
    for text, lines in (("a\n" * 40, 40), ("bbb\n" * 20, 20)):
        (tmp_path / "log").write_text(text)
        with use_small_blocks(), LogReader(tmp_path / "log") as reader:
            assert reader.find_tail_start(1) == lines

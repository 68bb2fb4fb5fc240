import gzip
import io
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.extract import sitemap
from browsercrawl.extract.sitemap import SitemapEntry, read_sitemap
from browsercrawl.util.urls import normalize_url

SITE = "https://site.test/"


def read_page_paths(source):
    stream = io.BytesIO(source.encode() if isinstance(source, str) else source)
    return [entry.url.removeprefix(SITE) for entry in read_sitemap(stream, SITE + "sitemap.xml")]


def build_urlset(*names):
    entries = "".join(f"<url><loc>{SITE}{name}</loc></url>" for name in names)
    return f"<urlset xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'>{entries}</urlset>"


@pytest.mark.parametrize(
    "source",
    [
        build_urlset("a", "b"),
        "\ufeff\n <?xml version='1.0'?>" + build_urlset("a", "b"),
        build_urlset("a", "b").encode("utf-16"),
        gzip.compress(build_urlset("a", "b").encode(), mtime=0),
        build_urlset("a", "b", "cut")[:-30],
        f"<urlset><url><loc>\n<![CDATA[{SITE}a]]>\n</loc><image:image><image:loc>no</image:loc></image:image>"
        "<xhtml:link rel='alternate' hreflang='de' href='/b'/></url></urlset>",
        f"\ufeff{SITE}a\r\n\r\n# a remark\r\n {SITE}b",
        f"<rss><channel><link>no</link><item><link>{SITE}a</link></item><item><link>b</link></item></channel></rss>",
        "<feed xmlns='http://www.w3.org/2005/Atom'><link href='no'/><entry><link href='a'/>"
        "<link rel='edit' href='no'/></entry><entry><link rel='alternate' href='b'/></entry></feed>",
    ],
    ids=["xml", "blank start", "utf-16", "gzip", "cut", "extensions", "text", "rss", "atom"],
)
def test_all_sitemap_formats(source):
    assert read_page_paths(source) == ["a", "b"]


def test_index_names_sitemaps():
    index = b"<sitemapindex><sitemap><loc>1.xml.gz</loc></sitemap></sitemapindex>"
    assert list(read_sitemap(io.BytesIO(index), SITE)) == [SitemapEntry(SITE + "1.xml.gz", True)]


def test_ampersands_escaped_or_not():
    assert read_page_paths(build_urlset("?a&amp;b", "?a&copy=1", "caf&#233;")) == [
        "?a&b",
        "?a&copy=1",
        "caf%C3%A9",
    ]


@pytest.mark.parametrize(
    "source", ["", "Not found", "<!doctype html><p><a href=a>", b"\x1f\x8bxx", "<a>" * 99_999]
)
def test_non_sitemap_has_no_entries(source):
    assert read_page_paths(source) == []


def test_entities_do_not_expand():
    laughs = "".join(f"<!ENTITY e{level + 1} '{f'&e{level};' * 10}'>" for level in range(12))
    assert read_page_paths(f"<!DOCTYPE urlset [<!ENTITY e0 'ha'>{laughs}]>" + build_urlset("&e12;", "a")) == [
        "&e12;",
        "a",
    ]


def test_truncated_gzip_yields_available_entries():
    names = [str(number) for number in range(20_000)]
    compressed = gzip.compress(build_urlset(*names).encode())
    paths = read_page_paths(compressed[: len(compressed) // 2])
    assert len(paths) > 5_000
    assert paths == names[: len(paths)]


@pytest.mark.parametrize("start", [build_urlset("a").removesuffix("</urlset>"), f"{SITE}a\n"])
def test_gzip_bomb_stops_at_size_limit(start):
    stream = io.BytesIO(gzip.compress(start.encode()) + gzip.compress(b"x" * (1 << 20)) * 10_000)
    stream.close = lambda: None
    assert list(read_sitemap(stream, SITE)) == [SitemapEntry(SITE + "a", False)]
    assert stream.tell() < len(stream.getvalue()) / 10


def test_entries_past_the_limit_are_dropped(monkeypatch):
    monkeypatch.setattr(sitemap, "MAX_SITEMAP_ENTRIES", 2)
    assert read_page_paths(build_urlset("a", "b", "c")) == ["a", "b"]


@given(st.lists(st.text("ab&<;#é?=", min_size=1), max_size=5), st.integers(3, 40))
def test_entries_do_not_depend_on_where_chunks_end(names, chunk):
    expected = [normalize_url(SITE + name).removeprefix(SITE) for name in names]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sitemap, "_CHUNK_SIZE", chunk)
        assert read_page_paths(build_urlset(*map(escape, names))) == expected
        assert read_page_paths("\n".join(SITE + name for name in names)) == expected


@pytest.mark.parametrize(
    ("limit_name", "limit", "is_truncated"),
    [
        ("MAX_SITEMAP_ENTRIES", 1, True),
        ("MAX_SITEMAP_ENTRIES", 2, False),
        ("MAX_SITEMAP_BYTES", 92, True),
        ("MAX_SITEMAP_BYTES", 93, False),
        ("MAX_SITEMAP_DEPTH", 2, True),
    ],
)
def test_limit_is_reported_only_when_exceeded(monkeypatch, limit_name, limit, is_truncated):
    monkeypatch.setattr(f"browsercrawl.extract.sitemap.{limit_name}", limit)
    body, messages = b"<urlset>" + b"<url><loc>http://a.test/12</loc></url>" * 2 + b"</urlset>", []
    list(read_sitemap(io.BytesIO(body), "http://a.test/", messages.append))
    assert [message.endswith("(built-in limit)") for message in messages] == [True] * is_truncated

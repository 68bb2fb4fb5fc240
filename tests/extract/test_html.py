import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.extract.html import read_html, read_html_text
from browsercrawl.extract.references import MAX_DOCUMENT_BYTES, MAX_REFERENCES, MAX_URL_CHARACTERS
from browsercrawl.model import Hop, Link
from browsercrawl.util.formatting import BUILT_IN_LIMIT, get_limit_code
from browsercrawl.util.urls import normalize_url

SITE = "https://site.test/"


def parse_markup(markup, encoding="utf-8", content_type="text/html"):
    return read_html(markup.encode(encoding), SITE + "page", content_type)


def get_relative_urls(urls):
    return sorted(url.removeprefix(SITE) for url in urls)


def get_link_paths(rendering):
    return get_relative_urls(link.url for link in rendering.links)


def test_all_link_types():
    page = parse_markup("""<link rel=next href=2><link rel=preconnect href=//other.test><a href=a#part>a</a>
        <A HREF=' a '>a</A><a href=#/route></a><a href=mailto:a@b.test></a><a href=javascript:go()></a><a></a>
        <map><area href=map></map><iframe src=frame></iframe><svg><a xlink:href=drawn></a></svg>""")
    assert get_link_paths(page) == ["2", "a", "drawn", "frame", "map", "page#/route"]


def test_framesets():
    assert get_link_paths(parse_markup("<frameset><frame src=left><frame src=right></frameset>")) == [
        "left",
        "right",
    ]


def test_all_embed_types():
    page = parse_markup("""<link rel='alternate Stylesheet' href=a><link rel='shortcut icon' href=b>
        <link rel=manifest href=c><link rel=preload imagesrcset='d 1x'><meta property=og:image content=e>
        <meta property=og:image:width content=640><link rel=canonical href=no><script src=f></script>
        <style>@import 'g';</style><body background=h><p style='background:url(i)'><img src=j data-src=k>
        <img src=''><img src='data:,'><video src=l poster=m><source src=n><track src=o></video>
        <object data=p></object><svg><use href='q#icon'/><use href='#here'/></svg><noscript><img src=r>""")
    assert get_relative_urls(page.embeds) == list("abcdefghijklmnopqr")


@pytest.mark.parametrize(
    ("srcset", "expected"),
    [
        ("a 1x,b 2x", ["a", "b"]),
        ("a, b 2x ,\n c", ["a", "b", "c"]),
        ("w_1,h_2/a 100w, w_3,h_4/a 200w", ["w_1,h_2/a", "w_3,h_4/a"]),
        ("data:image/gif;base64,AAAA 1x, b 2x", ["b"]),
        (" , ,", []),
    ],
)
def test_srcset(srcset, expected):
    assert get_relative_urls(parse_markup(f"<img srcset='{srcset}'>").embeds) == expected


def test_first_base_element_is_used():
    page = parse_markup("<base target=_top><base href=/one/><base href=/two/><a href=a><img src=b>")
    assert (get_link_paths(page), get_relative_urls(page.embeds)) == (["one/a"], ["one/b"])


@pytest.mark.parametrize("content", ["0;url=next", "5; URL = 'next' ", "0.5,next", "1 url=next"])
def test_meta_refresh_is_a_redirect(content):
    assert parse_markup(f'<meta http-equiv=Refresh content="{content}">').links == [
        Link(SITE + "next", Hop.REDIRECT)
    ]


def test_reload_or_noscript_refresh_is_not_a_redirect():
    page = parse_markup(
        "<meta http-equiv=refresh content=30><noscript><meta http-equiv=refresh content='0;url=x'>"
    )
    assert page.links == []


def test_title_text_and_robots():
    page = parse_markup("""<title> A\n title </title><meta name=robots content=nofollow><style>p{}</style>
        <h1>He<b>ad</b></h1>loose<p>one\n line<br>next<script>no()</script><svg><title>no</title></svg>""")
    assert (page.title, page.text) == ("A title", "Head\nloose\none line\nnext")
    assert page.robots_meta == [("robots", "nofollow")]


@pytest.mark.parametrize(
    ("meta_markup", "content_type"),
    [
        ("<meta charset=windows-1251>", "text/html"),
        ("<meta charset=utf-8>", "text/html; charset=windows-1251"),
    ],
)
def test_legacy_charsets_apply_to_text_and_queries_but_not_paths(meta_markup, content_type):
    page = parse_markup(f"{meta_markup}<title>я</title><a href='я?q=я'>", "cp1251", content_type)
    assert (page.title, get_link_paths(page)) == ("я", ["%D1%8F?q=%FF"])


def test_deep_nesting_is_reported_as_truncation():
    page = parse_markup("<a href=first></a>" + "<div>" * 1_000_000)
    assert get_link_paths(page) == ["first"]
    assert list(map(get_limit_code, page.losses)) == [BUILT_IN_LIMIT]


def test_long_flat_page_is_not_truncated():
    page = parse_markup("<div><p>text</div>" * 20_000 + "<a href=last></a>")
    assert (get_link_paths(page), page.losses) == (["last"], [])


def test_link_limit_is_reported():
    page = parse_markup("".join(f"<area href={number}>" for number in range(MAX_REFERENCES + 1)))
    assert len(page.links) == MAX_REFERENCES
    assert list(map(get_limit_code, page.losses)) == [BUILT_IN_LIMIT]


def test_total_url_length_is_bounded():
    page = parse_markup(
        f"<base href=/{'x' * 60_000}/>" + "".join(f"<area href={number}>" for number in range(9_000))
    )
    assert 0 < sum(len(link.url) for link in page.links) <= MAX_URL_CHARACTERS
    assert list(map(get_limit_code, page.losses)) == [BUILT_IN_LIMIT]


def test_duplicate_links_count_toward_link_limit():
    page = parse_markup("<area href=a>" * MAX_REFERENCES + "<area href=b>")
    assert (get_link_paths(page), len(page.losses)) == (["a"], 1)


def test_size_limit_is_listed_in_crawl_summary(cli, server):
    seed = server.add_response("/", f"<p>Text<!--{'x' * MAX_DOCUMENT_BYTES}--><a href=next>Next</a>")
    run = cli.crawl(seed, "--render", "never").expect(3)
    assert "only the first 32 MiB of its HTML were searched for URLs (built-in limit)" in run.stdout
    summary = json.loads(cli.run("resume", run.directory, "--json").stdout)
    assert [(item["limit"], item["example"]) for item in summary["limits"]] == [(BUILT_IN_LIMIT, seed)]


def test_text_input_ignores_declared_charset():
    page = read_html_text("<meta charset=windows-1251><title>я</title><p>\ud800<a href='?q=я'>", SITE)
    assert (page.title, get_link_paths(page)) == ("я", ["?q=%D1%8F"])


PIECES = [
    "<a href=",
    "<img srcset=",
    "<base href=",
    "<svg>",
    "<title>",
    "<frameset>",
    "<table>",
    "<p>",
    ">",
    "'",
]


@given(st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=6)), st.text(max_size=8))
def test_arbitrary_bytes_yield_normalized_urls(pieces, charset):
    page = read_html(b"".join(pieces), SITE, f"text/html; charset={charset}")
    assert all(normalize_url(url) == url for url in page.embeds + [link.url for link in page.links])

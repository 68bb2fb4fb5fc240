import pytest
import tinycss2
from hypothesis import given, settings
from hypothesis import strategies as st

from browsercrawl.extract.css import find_css_references
from browsercrawl.extract.embeds import find_embeds

BASE = "https://site.test/css/"


@pytest.mark.parametrize(
    ("css", "expected"),
    [
        ("@import 'a.css'; @IMPORT/**/\"b.css\" print; @import url(c.css);", ["a.css", "b.css", "c.css"]),
        ("@font-face{src:url(f.eot?#x),local('F'),URL( 'f.woff2' ) format('woff2')}", ["f.eot?", "f.woff2"]),
        ("@media print{a:hover{background:url( a.png )}} b{cursor:url(a.png),auto}", ["a.png"]),
        ("a{b:image-set('1.avif' type('image/avif'), url(2.png) 2x)}", ["1.avif", "2.png"]),
        ("a{b:-webkit-image-set('data:,x' 1x, url('2 (b).png') 2x)}", ["2%20(b).png"]),
        (r"a{b:url(a\).png);c:url('\62 .png')}", ["a).png", "b.png"]),
        (r".content-\[\'\'\]{b:url(a.png)}", ["a.png"]),
        ("/* url(a.png) */ a{content:'url(b.png)';b:my-url(c.png)}", []),
        ("@namespace svg url(http://www.w3.org/2000/svg); a{b:url(#c) url() url(data:,x)}", []),
        ("a{content:'unended\n;b:url(a.png)}", ["a.png"]),
    ],
)
def test_stylesheet_references(css, expected):
    assert find_embeds(css.encode(), "text/css", BASE + "main.css").urls == [BASE + name for name in expected]


def test_declared_charset_is_used():
    css = '@charset "windows-1251"; a{b:url(я.png)}'.encode("cp1251")
    assert find_embeds(css, "text/css", BASE).urls == [BASE + "%D1%8F.png"]


@pytest.mark.parametrize("piece", ["url(", "image-set((", "image-set([", "url('a'[", "/*", "@import ", "'\\"])
def test_unclosed_tokens_terminate(piece):
    assert (
        find_embeds(("a{b:url(a.png)}" + piece * 200_000).encode(), "text/css", BASE).urls[0]
        == BASE + "a.png"
    )


def find_urls_with_tokenizer(tokens):
    for token in tokens:
        if token.type == "url":
            yield token.value
        elif token.type == "function" and token.lower_name == "url":
            yield from (argument.value for argument in token.arguments if argument.type == "string")
        else:
            yield from find_urls_with_tokenizer(
                getattr(token, "content", None) or getattr(token, "arguments", [])
            )


PIECES = ["url(a.png)", "url('b)\"')", 'URL( "c\\"" )', "url(d\\ e)", "/* ' url(x) */", "'/*'", '"url(y)"']
PIECES += ["\\'", "a", "-", " ", "\n", "{", "}", ";", "rgb(", ")"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join))
def test_scan_matches_full_tokenizer(css):
    assert list(find_css_references(css)) == list(
        find_urls_with_tokenizer(tinycss2.parse_component_value_list(css))
    )

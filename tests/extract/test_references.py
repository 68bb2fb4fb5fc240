from hypothesis import example, given, settings
from hypothesis import strategies as st

from browsercrawl.extract.references import resolve_unique_urls
from browsercrawl.util.urls import normalize_url

PIECES = [
    "a",
    "b.html",
    "/",
    "//",
    ".",
    "..",
    "?",
    "#",
    "#/",
    "#!",
    "=",
    "%2e",
    ":",
    "https:",
    "http://",
    "@",
]
texts = st.lists(st.sampled_from([*PIECES, " ", "\t", "\n", "\\", "é"]), max_size=6).map("".join)


@given(texts, texts)
@example("https:?a", "a/b.html")
@example("a#\t/route", "")
@example("a", "a/b?c/d#/e/f")
@settings(max_examples=1000)
def test_cached_resolution_matches_uncached(reference, path):
    base = normalize_url(f"https://site.test/{path}")
    assert resolve_unique_urls([reference], base) == list(filter(None, [normalize_url(reference, base)]))

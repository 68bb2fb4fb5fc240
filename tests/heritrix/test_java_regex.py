import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from browsercrawl.heritrix.java_regex import translate_java_regex
from browsercrawl.settings.base import compile_regex


def matches_translation(java, text):
    required, forbidden, _ = translate_java_regex(java)
    is_found = {pattern: bool(compile_regex(pattern).search(text)) for pattern in required + forbidden}
    return all(is_found[pattern] for pattern in required) and not any(
        is_found[pattern] for pattern in forbidden
    )


@pytest.mark.parametrize(
    ("java", "matching_text", "other_text"),
    [
        (r".*\.js.*", "a.json", "ajs"),
        (r"http://a\.org/", "http://a.org/", "http://a.org/more"),
        (r"a|b", "b", "ab"),
        (r"a\.*", "a..", "ab"),
        (r"A.*(?i)\.pdf", "Ab.PDF", "ab.pdf"),
        (r"(?iu)abc", "ABC", "abd"),
        (r".*\Q?a=(1).*\E", "x?a=(1).*", "x?a=(1)"),
        (r"\p{Alpha}+[\p{Digit}_]\u0041", "ab_A", "a1b"),
        (r"(?<year>\d{4}+)/(?>a)", "2026/a", "26/a"),
        (r"^(?!.*private).*\.pdf$", "a.pdf", "private/a.pdf"),
        (r"(?i)(?=.*a)(?=.*b).*", "BA", "aa"),
        (r"http://a\.org/(?!keep|save).*", "http://a.org/other", "http://a.org/save/1"),
    ],
)
def test_java_patterns_keep_their_meaning(java, matching_text, other_text):
    assert (matches_translation(java, matching_text), matches_translation(java, other_text)) == (True, False)


@pytest.mark.parametrize("java", [r"(a)\1", r".*(?<!a)b", "[a-z&&[^b]]", "(open", "a|(?!b)c", "a\\", "(?=a"])
def test_patterns_unsupported_by_re2_are_rejected(java):
    with pytest.raises(ValueError, match=r"\w"):
        translate_java_regex(java)


PIECES = [
    "a",
    "b",
    ".",
    ".*",
    ".*?",
    "a*",
    r"\.",
    r"\.*",
    "(a|b)",
    "[ab]+",
    "|",
    "^",
    "$",
    "(?!a)",
    "(?=.*b)",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.lists(st.text("ab.", max_size=4)))
def test_exact_translation_agrees_with_fullmatch(pattern, texts):
    has_no_translation = "(?" in pattern and "|" in pattern.replace("(a|b)", "")
    if not has_no_translation and translate_java_regex(pattern).is_exact:
        assert [matches_translation(pattern, text) for text in texts] == [
            bool(re.fullmatch(pattern, t)) for t in texts
        ]

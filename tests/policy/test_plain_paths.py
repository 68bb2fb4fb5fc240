"""The fast check for URLs without a query never hides evidence of a command."""

from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from browsercrawl.policy import action_urls, action_words

VERBS = sorted(
    verb
    for name, verbs in vars(action_words).items()
    if name.endswith("_VERBS")
    for verb in verbs
    if verb.isascii()
)
verb_segments = st.builds(
    lambda verb, change_case, suffix: change_case(verb) + suffix,
    st.sampled_from([*VERBS, "addToCart", "cart/add", "remove_item", "%64elete"]),
    st.sampled_from([str, str.title, str.upper]),
    st.sampled_from(["", "", ".php", "_", "-user", "Item"]),
)
other_segments = st.sampled_from(["7", "7", "2026", "0a1b2c3d", "up", "news", ""])


@settings(max_examples=500)
@given(st.lists(verb_segments | other_segments, min_size=1, max_size=4), st.booleans())
def test_fast_check_agrees_with_full_analysis(segments, logged_in):
    url = "https://example.org/" + "/".join(segments)
    evidence = action_urls.find_url_evidence(url, logged_in=logged_in)
    with patch.object(action_urls, "_is_plain_path", return_value=False):
        assert evidence == action_urls.find_url_evidence(url, logged_in=logged_in)

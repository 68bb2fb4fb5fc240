import pytest

from browsercrawl.cli.escaping import escape_unprintable


@pytest.mark.parametrize("text", ["Prix\u00a0: 5\u202f000", "東京\u3000駅", "می\u200cخواهم"])
def test_unicode_spaces_and_joiners_are_preserved(text):
    assert escape_unprintable(text) == text


def test_control_characters_are_escaped():
    assert escape_unprintable("\x1b[2J\x9b\r\u202e\u2028\ud800") == r"\x1b[2J\x9b\r\u202e\u2028\ud800"

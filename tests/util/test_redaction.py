import json
from base64 import b64encode
from urllib.parse import quote, quote_plus

from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.util.redaction import Secrets


def make_secrets(*values):
    secrets = Secrets()
    for value in values:
        secrets.add(value)
    return secrets


@given(st.text(min_size=8), st.text(max_size=5))
def test_secret_is_redacted_in_each_encoding(value, user):
    secrets = make_secrets(value)
    in_json = [json.dumps(value, ensure_ascii=escaped)[1:-1] for escaped in (True, False)]
    for encoded in (value, quote(value), quote_plus(value), quote(quote(value, safe=""), safe=""), *in_json):
        assert secrets.redact(f"§{encoded}§").count("REDACTED") == 1
        assert encoded not in secrets.redact(encoded)
    assert secrets.occurs_in(b64encode(f"{user}:{value}".encode()))


def test_short_secret_is_redacted_only_at_word_boundaries():
    assert make_secrets("test", "a").redact("/latest/a?p=test&q=1") == "/latest/a?p=REDACTED&q=1"


def test_longer_of_two_overlapping_secrets_is_fully_redacted():
    assert make_secrets("password", "password-2024").redact(b"\xff password-2024") == b"\xff REDACTED"

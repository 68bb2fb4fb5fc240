"""Secrets are found in every encoding, by fingerprint too, and nothing else is redacted."""

import gzip
import hashlib
import html
import json
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from browsercrawl.archive.redaction import is_secret_in_body, redact_headers
from browsercrawl.archive.secret_filter import get_fingerprint_path, load_fingerprints, persist_tokens
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.util.redaction import Secrets
from browsercrawl.util.redaction.classification import find_json_tokens

TOKEN = "Zm9v+YmFy/12345678abc=="
ENCODERS = [
    html.escape,
    lambda text: "".join(f"&#{ord(character)};" for character in text),
    lambda text: "".join(
        character if character.isalnum() else f"&#x{ord(character):X};" for character in text
    ),
    lambda text: text.replace("&", "&amp;").replace("+", "&plus;").replace("/", "&sol;"),
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    lambda text: "".join(f"\\u{ord(character):04X}" for character in text),
    lambda text: "".join(f"\\x{ord(character):02x}" for character in text),
    lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    lambda text: quote(text, safe=""),
]


def make_secrets(*values):
    secrets = Secrets()
    for value in values:
        secrets.add(value)
    return secrets


@given(st.text("abcXYZ019+/=&<\"'_.-", min_size=12), st.lists(st.sampled_from(ENCODERS), max_size=3))
@example(TOKEN, ENCODERS[2:5])
def test_nested_encodings_are_redacted_and_their_surroundings_kept(value, encoders):
    encoded = value
    for encode in encoders:
        encoded = encode(encoded)
    assert make_secrets(value).redact(f"%20&amp; {encoded} \\n%41") == "%20&amp; REDACTED \\n%41"


@pytest.mark.parametrize("value", [TOKEN, "pässword ключ?>~"])
@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: html.escape(quote_plus(text)).encode("utf-16"),
        lambda text: quote(b64encode(f"a{text}".encode()), safe="").encode(),
        lambda text: urlsafe_b64encode(f"ab{text}c".encode()),
        lambda text: gzip.compress(text.encode()),
    ],
)
@pytest.mark.parametrize("content_encoding", ["", "gzip"])
def test_bodies_are_searched_across_chunks(value, encode, content_encoding):
    def search_body(text):
        body = gzip.compress(encode(text)) if content_encoding else encode(text)
        return is_secret_in_body(
            make_secrets(value), [body[:25], body[25:]], content_encoding, "audio/mpegurl"
        )

    assert search_body(value)
    assert not search_body(value.swapcase())


def test_decompression_bomb_is_not_cleared(monkeypatch):
    monkeypatch.setattr("browsercrawl.archive.redaction._MAX_INFLATED_BYTES", 1000)
    assert is_secret_in_body(make_secrets(TOKEN), [gzip.compress(bytes(9000))], "gzip", "text/html")
    assert not is_secret_in_body(make_secrets(TOKEN), [bytes(9000)], "", "text/html")


def test_another_process_finds_every_token_but_no_password(tmp_path):
    directory, first, second = CrawlDirectory(tmp_path), make_secrets("correct horse"), Secrets()
    tokens = [hashlib.sha256(b"%d" % index).hexdigest()[:32] for index in range(500)]
    get_fingerprint_path(directory).write_bytes(b"61626364 3 2")  # truncated by a crash
    with persist_tokens(first, directory, []):
        for token in tokens:
            first.add_token(token)
            assert first.occurs_in(token.encode())
    load_fingerprints(second, [directory])
    assert second.redact(" ".join([*tokens, "correct horse"])) == "REDACTED " * 500 + "correct horse"
    stored = get_fingerprint_path(directory).read_text()
    assert not any(token in stored or token.encode().hex() in stored for token in tokens)


@pytest.mark.parametrize("password", ["8080", "http", "intranet"])
def test_origins_are_not_redacted(password):
    redact = make_secrets(password).redact
    assert redact(f"http://intranet:8080/?p={password}") == "http://intranet:8080/?p=REDACTED"
    assert redact(f"wss://ann:{password}@host/") == "wss://ann:REDACTED@host/"


def test_generated_fields_and_header_syntax_are_not_redacted():
    secrets = make_secrets("2027", "null", "notes", "POST", "HTTP")
    fields = {"ts": "2027-01-08", "status": 2027, "reason": None, "notes": ["2027"], "http://a/2027": {}}
    expected = {"ts": "2027-01-08", "status": 2027, "reason": None, "notes": ["REDACTED"]}
    assert secrets.redact_fields(fields) == expected | {"http://a/REDACTED": {}}
    header_block = b"POST /%s HTTP/1.1\r\nHost: a:2027\r\nDate: 8 Jan 2027\r\nNotes: %s\r\n\r\n"
    assert redact_headers(secrets, header_block % (b"2027", b"2027")) == header_block % (
        b"REDACTED",
        b"REDACTED",
    )


@pytest.mark.parametrize(
    ("name", "value", "is_token"),
    [
        ("refresh_token", "opaque-refresh-value", True),
        ("AccessToken", TOKEN, True),
        ("id_token", TOKEN, True),
        ("token", TOKEN, True),
        ("apiKey", TOKEN, True),
        ("data", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJ1In0.c2lnbmF0dXJl", True),
        ("nextPageToken", TOKEN, False),
        ("csrfToken", TOKEN, False),
        ("key", TOKEN, False),
        ("author", TOKEN, False),
        ("token", "color-primary-500", False),
        ("access_token", "Zugriffstoken", False),
    ],
)
def test_json_members_are_classified(name, value, is_token):
    document = json.dumps({"user": {name: value}})
    for text in (document, json.dumps(document), html.escape(document)):
        assert [*find_json_tokens(text.encode(), allow_generic_name=True)] == [value] * is_token


def test_item_identifiers_named_token_are_not_secrets():
    items = json.dumps([{"token": f"{TOKEN}{index}"} for index in range(2)])
    assert [*find_json_tokens(items.encode(), allow_generic_name=True)] == []

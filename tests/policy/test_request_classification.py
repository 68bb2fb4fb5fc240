import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.policy.request_classification import OutgoingRequest, is_read_message
from browsercrawl.policy.write_policy import WritePolicy
from browsercrawl.request_log import Initiator

URL = "https://site.test/api"


def is_read_only_request(method, url, body):
    return (
        WritePolicy(logged_in=True).check_request(Initiator.CLICK, OutgoingRequest(method, url, body)).allowed
    )


def is_read_only_post(body, url=URL):
    return is_read_only_request("POST", url, body if isinstance(body, bytes) else json.dumps(body).encode())


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("{ posts { id } }", True),
        ("query Q($f: F = {a: 1}) { mutation(f: $f) } fragment X on Y { z }", True),
        ('# mutation\nquery { a(text: "} mutation {") }', True),
        ("mutation { like }", False),
        ("query A { a } mutation B { b }", False),
        ('query { a(s: """ \\""" { """) } mutation { b }', False),
        ("DELETE FROM posts", False),
        ("query", False),
    ],
)
def test_graphql(document, expected):
    assert is_read_only_post({"query": document}) is expected
    assert is_read_only_post([{"query": "{ a }"}, {"query": document}]) is expected
    assert (
        is_read_message(json.dumps({"type": "subscribe", "payload": {"query": document}}).encode())
        is expected
    )


def test_persisted_query_is_classified_by_name():
    names = ["getPosts", "FeedQuery", "LikePost", "GetAndLikeMutation"]
    verdicts = [
        is_read_only_post({"operationName": name, "extensions": {"persistedQuery": {}}}) for name in names
    ]
    assert verdicts == [True, True, False, False]


def test_known_reads():
    wordpress = "https://site.test/wp-admin/admin-ajax.php"
    assert is_read_only_post(b"page=2&action=theme_load_more", wordpress)
    assert not is_read_only_post(b"action=delete_post", wordpress)
    assert is_read_only_post({}, "https://site.test/news/_search?size=5")
    assert is_read_only_post(b"draw=2&columns%5B0%5D%5Bdata%5D=0&start=10&length=10")
    assert not is_read_only_post(b"draw=2&prize=1")
    assert not is_read_only_post({}, "https://site.test/delete?next=/_search")
    assert not is_read_only_request("DELETE", "https://site.test/news/_search", b"")


@given(st.binary() | st.just(b"[" * 100_000))
def test_unknown_body_is_never_a_read(body):
    assert not is_read_only_post(body)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("/posts/7/delete", False),
        ("/index.php?id=7&action=remove", False),
        ("/?add-to-cart=12", False),
        ("/logout.php", False),
        ("/icons/delete.png", True),
        ("/news/how-to-delete-an-account", True),
        ("/search?q=delete", True),
    ],
)
def test_get_with_action_name_is_denied(target, expected):
    assert is_read_only_request("GET", f"https://example.org{target}", b"") is expected

import json
import random
import subprocess

import pytest

from browsercrawl.util.urls import normalize_url
from browsercrawl.warc.cdxj import make_surt_key
from browsercrawl.warc.request_body import encode_body_as_query, make_lookup_url

FORM = b'--x\r\nContent-Disposition: form-data; name="a"\r\n\r\n1 \xc3\xa9\r\n--x--\r\n'
BODIES = [
    ("application/x-www-form-urlencoded", b"b=x+y&a=%C3%A9%26#", "b=x y&a=é&#"),
    ("application/json", b'{"a": [1, 2.0, {"b": null}], "c": true}', "a=1&a.2_=2&b=null&c=true"),
    ("application/json", b"{broken", ""),
    ("text/plain;charset=UTF-8", b'{"a": "x y"}', "a=x+y"),
    ("text/plain", b"ping", "__wb_post_data=cGluZw=="),
    ("multipart/form-data; boundary=x", FORM, "a=1+%C3%A9"),
    ("multipart/form-data", b"ping", "__wb_post_data=cGluZw=="),
    ("application/octet-stream", bytes(9000), ("__wb_post_data=" + "A" * 9000)[:4096]),
    ("", b"", ""),
]
PYWB_KEYS = """
import io, json, sys
from pywb.utils.canonicalize import canonicalize
from pywb.warcserver.inputrequest import MethodQueryCanonicalizer as Query
def key(url, kind=None, body=""):
    data = bytes.fromhex(body)
    query = Query("GET" if kind is None else "POST", kind, len(data), io.BytesIO(data))
    return canonicalize(query.append_query(url))
json.dump([key(*case) for case in json.load(sys.stdin)], sys.stdout)
"""


def test_a_key_is_the_reversed_host_and_the_sorted_query():
    assert make_surt_key("https://www.Example.org:443/A/?b=2&a=1#top") == "org,example)/a?a=1&b=2"


@pytest.mark.parametrize(("content_type", "body", "query"), BODIES, ids=[case[0] for case in BODIES])
def test_a_body_becomes_a_query(content_type, body, query):
    assert encode_body_as_query("POST", content_type, body) == query


def test_a_deeply_nested_body_is_no_error():
    assert encode_body_as_query("POST", "application/json", b"[" * 100_000) == ""


def generate_random_urls(count):
    rng = random.Random(5)
    hosts = [
        "www.a.example",
        "www2.b.example:8080",
        "127.0.0.1:81",
        "[::1]:82",
        "bücher.example",
        "a.example.",
        "www",
    ]
    fragments = [*"//??&&==aAbB.;+ é%#", "%2F", "%2541", "%23", "%26", "%2e%2E", "%ff", "sid=" + "a" * 32]
    for _ in range(count):
        path = "".join(rng.choices(fragments, k=rng.randrange(9)))
        url = normalize_url(f"{rng.choice(['http', 'https'])}://{rng.choice(hosts)}/{path}")
        yield rng.choice(["", "", "", "urn:view:"]) + url


def test_pywb_makes_the_same_keys(pywb):
    urls, api = list(generate_random_urls(3000)), "https://a.example/api?z=1"
    cases = [[url] for url in urls] + [[api, content_type, body.hex()] for content_type, body, _ in BODIES]
    urls += [
        make_lookup_url(api, "POST", encode_body_as_query("POST", content_type, body))
        for content_type, body, _ in BODIES
    ]
    command = [pywb.bin / "python", "-c", PYWB_KEYS]
    pywb_keys = json.loads(subprocess.check_output(command, input=json.dumps(cases).encode()))
    assert [
        (url, make_surt_key(url), key)
        for url, key in zip(urls, pywb_keys, strict=True)
        if make_surt_key(url) != key
    ] == []

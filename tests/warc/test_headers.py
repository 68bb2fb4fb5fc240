import pytest

from browsercrawl.warc.headers import HeaderBlock, decode_header_field


@pytest.mark.parametrize("value", [b"plain", "café".encode(), b"caf\xe9"])
def test_live_and_stored_headers_decode_alike(value):
    stored_fields = HeaderBlock(b"GET / HTTP/1.1\r\nX-Name: %s\r\n\r\n" % value).fields
    assert stored_fields == [decode_header_field(b"X-Name", value)]


@pytest.mark.parametrize(
    ("value", "expected"), [(b"/caf\xe9?a=%20 b", "/caf%E9?a=%20 b"), ("/café".encode(), "/caf%C3%A9")]
)
def test_location_keeps_its_bytes(value, expected):
    assert decode_header_field(b"Location", value) == ("Location", expected)


@pytest.mark.parametrize("content_type", [b"Text/HTML ; charset=utf-8", b"text/html, text/plain"])
def test_media_type_is_the_first_without_parameters(content_type):
    assert (
        HeaderBlock(b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\n\r\n" % content_type).media_type == "text/html"
    )

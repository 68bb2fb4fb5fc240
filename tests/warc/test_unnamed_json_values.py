"""JSON bodies such as `[2]`, which ReplayWeb.page distinguishes and pywb does not."""

from browsercrawl.model import RecordLocation
from browsercrawl.warc.cdxj import CdxjEntry
from browsercrawl.warc.request_body import encode_body_as_query, encode_unnamed_values


def test_only_replaywebpage_gets_unnamed_values():
    body = b'[0, {"sort": "date"}, 2]'
    assert encode_unnamed_values("text/plain", body) == "=0&sort=date&.2_=2"
    assert encode_body_as_query("POST", "text/plain", body) == "sort=date"
    assert encode_unnamed_values("application/json", b'{"page": [1, 2]}') == ""


def test_index_line_has_both_forms():
    request = ("https://example.org/", "2" * 17, "text/plain", 200, "sha256:0", RecordLocation("a", 0, 1))
    entry = CdxjEntry(*request, method="POST", replay_body="=2")
    assert entry.serialize().startswith(b"org,example)/?__wb_method=post ")
    assert b'"requestBody": "=2"' in entry.serialize()
    assert CdxjEntry.parse(entry.serialize()) == entry

import re
import shutil

import pytest

from browsercrawl.archive.reader import Archive
from browsercrawl.archive.repair import reindex_crawl
from browsercrawl.proxy.addons.replay import ReplayRequest
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.fixity import FixityCheck
from browsercrawl.verify.replay_index import ReplayIndex
from browsercrawl.verify.resolver import PageResolver
from browsercrawl.wacz.export import export_wacz
from tests.support.archive_builder import START, ResponseSpec, make_page_result, write_crawl

URL = "https://site.example/api"
JSON, FORM = "application/json", "application/x-www-form-urlencoded"
MULTIPART = b'--%b\r\nContent-Disposition: form-data; name="f"; filename="%b"\r\n\r\ndata\r\n--%b--\r\n'
LONG_JSON = b'{"query":"' + b"field " * 800 + b'","id":%d}'
REQUESTS = [
    *((JSON, LONG_JSON % number) for number in (1, 2)),
    *((FORM, b"q=" + b"x" * 5000 + end) for end in (b"1", b"2")),
    *(("application/octet-stream", bytes(3 << 20) + end) for end in (b"1", b"2")),
    *(
        (JSON, body)
        for body in (b"[1]", b"[2]", b'{"a":{"id":1}}', b'{"b":{"id":1}}', b'{"id":"1"}', b"{", b"}")
    ),
    *((FORM, body) for body in (b"a=1&b=2", b"a=1%26b=2")),
    *(("multipart/form-data; boundary=x", MULTIPART % (b"x", name, b"x")) for name in (b"a", b"b")),
    ("text/plain", b"query { name }"),
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    responses = [ResponseSpec(URL, b"%d" % index, post=request) for index, request in enumerate(REQUESTS)]
    return write_crawl(tmp_path_factory.mktemp("posts"), responses, [make_page_result(URL)])


@pytest.fixture(params=["crawl", "older index", "warc", "wacz"])
def path(request, directory, tmp_path):
    if request.param == "older index":
        index = shutil.copytree(directory.path, tmp_path / "copy") / "index.cdxj"
        index.write_text(re.sub(r', "requestDigest": "\w+"', "", index.read_text()))
        return index.parent
    if request.param == "wacz":
        return export_wacz(directory, tmp_path / "posts.wacz").path
    return directory.path if request.param == "crawl" else directory.warc_directory


def test_each_body_finds_its_own_response(path):
    archive = Archive(path)
    for index, (content_type, body) in enumerate(REQUESTS):
        for given_type in (content_type, ""):
            assert (
                archive.find(URL, method="POST", body=body, content_type=given_type).body() == b"%d" % index
            )
    assert archive.find(URL, method="POST", body=LONG_JSON % 3) is None
    assert archive.find(URL, method="POST", body=b"[3]") is None


def test_a_replay_gets_the_response_to_its_own_body_or_none(path):
    lookup = PageResolver(CapturedPage(ReplayIndex(path), make_page_result(URL), START))

    def post(content_type, body):
        return lookup.resolve_request(make_request(content_type, body))

    for index, request in reversed(list(enumerate(REQUESTS))):
        assert post(*request).body == b"%d" % index
    assert post(JSON, LONG_JSON % 3) is None


def test_fixity_passes_with_or_without_request_digests(path):
    assert FixityCheck(ReplayIndex(path)).run().damage == []


def make_request(content_type, body):
    return ReplayRequest(
        method="POST", url=URL, headers=[("Content-Type", content_type)], body=body, is_document=False
    )


@pytest.mark.parametrize(
    ("body", "equivalent"),
    [
        (b'{"b":{"id":1}}', b'{ "b": {"\\u0069d": 1} }'),
        (MULTIPART % (b"x", b"b", b"x"), MULTIPART % (b"y", b"b", b"y")),
    ],
)
def test_equivalent_bodies_match(directory, body, equivalent):
    archive = Archive(directory.path)
    (expected,) = archive.history(URL, method="POST", body=body)
    assert archive.history(URL, method="POST", body=equivalent) == [expected]


def test_reindex_computes_the_same_digests(directory):
    expected = directory.index_file.read_bytes()
    reindex_crawl(directory)
    assert directory.index_file.read_bytes() == expected

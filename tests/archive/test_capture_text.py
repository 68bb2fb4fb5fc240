import codecs

import pytest

from browsercrawl.archive.reader import Archive
from tests.support.archive_builder import ResponseSpec, write_crawl


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/html", '<script charset="iso-8859-1"></script><meta charset=utf-8>café'.encode()),
        ("text/html", "<!-- <meta charset=koi8-r> --><meta charset=latin1>café".encode("latin-1")),
        ("text/html", "<meta charset=utf-16>café".encode()),
        ("text/html; charset=latin1", "<meta charset=utf-8>café".encode("latin-1")),
        ("text/html; charset=latin1", codecs.BOM_UTF8 + "café".encode()),
        ("text/plain", "<meta charset=latin1>café".encode()),
    ],
)
def test_text_is_decoded_as_a_browser_does(tmp_path, content_type, body):
    write_crawl(tmp_path, [ResponseSpec("https://site.example/", body, {"Content-Type": content_type})])
    assert Archive(tmp_path).find("https://site.example/").text().endswith("café")

"""Index keys omit `sid=`, so lookups must distinguish such captures by their full URL."""

import json

from browsercrawl.archive.reader import Archive
from browsercrawl.warc.cdxj import make_surt_key
from tests.support.mock_server import make_page


def test_pages_that_differ_only_in_sid_keep_their_own_captures(cli, server):
    words = {"a1" * 16: "apple", "b2" * 16: "banana", "c3" * 16: "cherry"}
    texts = {server.url(f"/story?sid={sid}"): " ".join([word] * 60) for sid, word in words.items()}
    server.routes["/story"] = lambda handler: handler.reply(
        make_page(f"<p>{texts[server.url(handler.path)]}</p>")
    )
    assert len({make_surt_key(url) for url in texts}) == 1
    run = cli.crawl(*texts, "--delay", 0, "--set", "verify=true", "--json").expect(0)
    archive = Archive(run.directory)
    for url, text in texts.items():
        assert text in archive.find(url).text()
        assert text in archive.rendition("text", url).text()
    # A replay with another page's capture would lose all of its text, and the exit code would not be 0.
    assert len(json.loads(run.stdout)["verification"]["pages"]) == 3

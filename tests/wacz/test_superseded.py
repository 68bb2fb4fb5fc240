"""A repaired resource replays instead of the failed capture that is nearer to its page in time."""

import io
import json
from dataclasses import replace

import httpx
import pytest
from PIL import Image
from playwright.sync_api import expect

from browsercrawl.archive.reader import Archive
from browsercrawl.report.verification import read_verification
from browsercrawl.wacz.export import export_wacz
from tests.support.archive_builder import ResponseSpec, date_after_days, make_page_result, write_crawl
from tests.support.replay import open_in_replaywebpage, serve_in_pywb

SITE = "https://site.example/"
PNG_HEADERS = {"Content-Type": "image/png"}
FAILURES = {
    "truncated": {"body": b"\x89PNG", "options": {"truncated": "disconnect"}},
    "503": {"body": b"unavailable", "status": 503},
    "429": {"body": b"slow down", "status": 429},
    "206": {"body": b"\x89P", "status": 206},
}


def encode_png(width):
    Image.new("RGB", (width, 8), "red").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


IMAGES = {f"{SITE}{name}.png": encode_png(width) for width, name in enumerate(FAILURES, 10)}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    markup = "".join(f'<img src="{url}">' for url in IMAGES).encode()
    items = [ResponseSpec(SITE, markup)]
    for url, failure in zip(IMAGES, FAILURES.values(), strict=True):
        items.append(ResponseSpec(url, headers=PNG_HEADERS, **failure))
    form = ResponseSpec(f"{SITE}api", b"error", status=500, post=("text/plain", b"first"))
    items += [
        ResponseSpec(f"{SITE}same-error", headers=PNG_HEADERS, **FAILURES["503"]),
        ResponseSpec(f"{SITE}gone", **FAILURES["truncated"]),
        ResponseSpec(f"{SITE}gone", status=404, date=date_after_days(1)),
        form,
        replace(form, status=200, post=("text/plain", b"second")),
        *(ResponseSpec(url, png, PNG_HEADERS, date=date_after_days(1)) for url, png in IMAGES.items()),
    ]
    directory = write_crawl(tmp_path_factory.mktemp("crawl"), items, [make_page_result(SITE)])
    export_wacz(directory)
    return directory


def test_package_index_omits_only_superseded_captures(directory):
    package = Archive(directory.wacz_file)
    statuses = sorted((entry.url.removeprefix(SITE), entry.status) for entry in package.entries())
    assert statuses == sorted(
        [
            *((f"{name}.png", 200) for name in FAILURES),
            *[("", 200), ("api", 200), ("api", 500), ("gone", 200), ("gone", 404)],
        ]
    )
    assert len(list(package)) == len(list(Archive(directory.path)))


def test_readers_return_the_repaired_captures(cli, directory):
    for path in (directory.path, directory.wacz_file):
        assert {url: Archive(path).find(url).body() for url in IMAGES} == IMAGES
    cli.run("verify", directory.wacz_file, "--fixity-only").expect(0)


def test_pywb_serves_the_repaired_captures(directory, pywb):
    with serve_in_pywb(pywb, directory.wacz_file) as prefix, httpx.Client(trust_env=False) as client:
        bodies = {
            url: client.get(f"{prefix}20260517120000id_/{url}", follow_redirects=True).content
            for url in IMAGES
        }
    assert bodies == IMAGES


@pytest.fixture(scope="module")
def patched_crawl(cli, new_server):
    """Until the patch, the origin truncates one image and responds to the other with a 503."""
    server, png = new_server(), encode_png(20)

    def truncate_response(handler):
        handler.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: image/png\r\nContent-Length: 999\r\n\r\n\x89PNG"
        )
        handler.close_connection = True

    server.add_response("/", "<p>Two images</p><img src=cut.png><img src=busy.png>")
    server.routes["/cut.png"] = truncate_response
    server.routes["/busy.png"] = lambda handler: handler.reply("busy", "text/plain", 503)
    crawl = cli.capture(server.url(), "--delay=0", "--set=pace.attempts=1")
    for path in ("/cut.png", "/busy.png"):
        server.add_response(path, png, "image/png")
    patch = cli.run("verify", crawl.directory, "--patch", "--json")
    assert len(json.loads(patch.stdout)["patched"]) == 2
    cli.run("export", crawl.directory).expect(0)
    return crawl.directory, server.url()


def test_replaywebpage_shows_the_patched_images(patched_crawl, replaywebpage, page):
    path, url = patched_crawl
    with open_in_replaywebpage(replaywebpage, page, next(path.glob("*.wacz")), url) as frame:
        for index in range(2):
            expect(frame.locator("img").nth(index)).to_have_js_property("naturalWidth", 20, timeout=60_000)


def test_verdict_is_outdated_by_later_records(cli, tmp_path):
    directory = write_crawl(tmp_path, [ResponseSpec(SITE, b"page")])
    cli.run("verify", tmp_path, "--fixity-only").expect(0)
    assert not read_verification(directory).outdated
    write_crawl(tmp_path, [ResponseSpec(f"{SITE}later", b"later")])
    assert read_verification(directory).outdated

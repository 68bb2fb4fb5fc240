"""One crawl of a small client-rendered site, and the files that it writes."""

import io
import json
import random
import re

import pytest
from PIL import Image

from tests.support.mock_server import JSON, make_link_page, make_page, obfuscate_url

FILES = {
    "/site/talk.pptx": ("application/vnd.openxmlformats-officedocument.presentationml.presentation", {}),
    "/site/paper.pdf": ("application/pdf", {}),
    "/site/attachment": ("text/html", {"Content-Disposition": "attachment; filename=../../a.html"}),
}
ROUTES = ("one", "two", "three")
UNSAFE_TITLE = "../../\x1b[31m<b>red"
CONTACT = "https://library.example/crawling"


def make_file_content(path):
    return random.Random(path).randbytes(300_000)


@pytest.fixture(scope="module")
def site(new_server):
    server = new_server()
    targets = [*FILES, "app", "moved", "hostile", "missing", "bounce", "/outside"]
    server.add_response(
        "/site/",
        make_page(
            "<body style='background:rgb(0,90,200)'>",
            f"""
        document.title = 'Front'; document.body.innerHTML += 'Written by ' + 'a script';
        for (const href of {json.dumps(targets)})
            document.body.append(Object.assign(document.createElement('a'), {{href, text: 'link'}}))""",
        ),
    )
    for path, (media_type, headers) in FILES.items():
        server.add_response(path, make_file_content(path), media_type, headers=headers)
    anchors = "".join(f"<a href=#/{route}>r</a><a href=#section-{route}>s</a>" for route in ROUTES)
    script = f"if (location.hash[1] == '/') fetch({obfuscate_url('/data')} + location.hash.slice(1))"
    server.add_response("/site/app", make_page(anchors, script))
    for route in ROUTES:
        server.add_response(f"/data/{route}", json.dumps(route), JSON)
    server.redirect("/site/moved", "/site/landing", 301)
    server.add_response("/site/landing", make_link_page())
    server.add_response("/site/hostile", make_page(script=f"document.title = {json.dumps(UNSAFE_TITLE)}"))
    server.routes["/site/bounce"] = lambda handler: (
        handler.reply("<title>Let in</title>")
        if handler.headers["Cookie"]
        else handler.reply("", status=302, headers={"Location": "/gate"})
    )
    server.add_response(
        "/gate",
        "",
        status=302,
        headers={"Location": "/site/bounce", "Set-Cookie": "seen=1; Path=/site/bounce"},
    )
    return server


@pytest.fixture(scope="module")
def run(cli, site):
    identity = ("--contact", CONTACT, "--email", "crawls@library.example", "--set", "operator=The Library")
    return cli.crawl(
        site.url("/site/"), "--delay", 0, "--pdf", "--set", "warc.max_bytes=100kB", *identity
    ).expect(0)


def test_output_directory_layout(run):
    for name in ("job.yaml", "state.db", "index.cdxj", "logs/crawl.log", "logs/events.jsonl"):
        assert (run.directory / name).stat().st_size
    assert not list(run.directory.rglob("*.open"))


def test_page_result_fields(run, site):
    home_page = run.pages[site.url("/site/")]
    assert (home_page["title"], home_page["status"], home_page["outcome"], home_page["hops"]) == (
        "Front",
        200,
        "complete",
        0,
    )
    assert run.pages[site.url("/site/app")]["via"] == home_page["url"]
    assert len(run.page_results) == len(run.pages)


def test_renditions_are_both_files_and_records(run, site):
    url = site.url("/site/")
    files = {
        name: (run.directory / run.pages[url][name]).read_bytes()
        for name in ("screenshot", "thumbnail", "text", "dom", "pdf")
    }
    assert {
        name: run.get_payload(f"urn:{name.replace('screenshot', 'view')}:{url}") for name in files
    } == files
    screenshot = Image.open(io.BytesIO(files["screenshot"]))
    assert (screenshot.size, screenshot.convert("RGB").getpixel((1000, 900))) == ((1360, 1020), (0, 90, 200))
    assert Image.open(io.BytesIO(files["thumbnail"])).width < 500
    assert b"Written by a script" in files["text"]
    assert b"Written by a script" in files["dom"]
    assert files["pdf"].startswith(b"%PDF")
    assert json.loads(run.get_payload(f"urn:pageinfo:{url}"))["urls"][url]["status"] == 200


def test_every_warc_starts_with_warcinfo(run):
    first_records = {record.file: record for record in reversed(run.records)}
    assert len(first_records) > 2
    for record in first_records.values():
        fields = dict(line.split(": ", 1) for line in record.payload.decode().splitlines() if line)
        assert (record.type, fields["robots"]) == ("warcinfo", "obey")
        assert fields["software"].startswith("browsercrawl/")
        assert re.match(r"Chromium \d+", fields["browser"])
        assert fields["operator"].startswith("The Library")
        assert "locale en-US" in fields["vantage"]


def test_requests_carry_operator_contact(run, site):
    for request in site.requests:
        assert re.search(rf"Chrome/.* browsercrawl/[\d.]+ \(\+{CONTACT}\)$", request.headers["User-Agent"])
        assert request.headers["From"] == "crawls@library.example"
    assert "--contact" not in run.output


@pytest.mark.parametrize("path", FILES)
def test_linked_file_is_fetched_and_stored_once(run, site, path):
    assert [record.payload for record in run.find_records(site.url(path))] == [make_file_content(path)]
    assert len(site.get_requests(path)) == 1
    assert run.pages[site.url(path)]["outcome"] == "complete"


def test_hash_routes_are_pages_but_fragments_are_not(run, site):
    assert {url.partition("#")[2] for url in run.pages if "#" in url} == {f"/{route}" for route in ROUTES}
    for route in ROUTES:
        assert run.get_payload(site.url(f"/data/{route}")) == json.dumps(route).encode()


def test_redirect_and_target_have_separate_results(run, site):
    moved, landing = run.pages[site.url("/site/moved")], run.pages[site.url("/site/landing")]
    assert (moved["status"], moved["redirect"], moved["screenshot"]) == (301, landing["url"], None)
    assert (landing["status"], landing["hops"], landing["via"]) == (200, 1, moved["url"])


def test_cookie_redirect_is_followed(run, site):
    assert run.pages[site.url("/site/bounce")]["title"] == "Let in"


def test_archived_404_is_complete(run, site):
    missing = run.pages[site.url("/site/missing")]
    assert (missing["status"], missing["outcome"]) == (404, "complete")
    assert "1 complete page returned an HTTP error" in run.output


def test_titles_are_sanitized_in_output_and_file_names(run, site):
    assert "<b>red" in run.pages[site.url("/site/hostile")]["title"]
    assert "\x1b" not in run.output
    names = [
        path.name
        for directory in ("screenshots", "rendered")
        for path in (run.directory / directory).rglob("*.*")
    ]
    assert all(re.fullmatch(r"\d+\.[a-z.]+", name) for name in names)


def test_summary_lists_skipped_urls_and_next_command(run, site):
    assert "/outside" not in site.paths
    assert re.search(r"\d+ pages in .*: \d+ complete", run.stdout)
    assert re.search(r"1 +outside the scope", run.stdout)
    assert f"browsercrawl export {run.directory}" in run.stdout


def test_crawl_log_has_heritrix_columns(run, site):
    lines = {
        line.split()[3]: line.split() for line in (run.directory / "logs/crawl.log").read_text().splitlines()
    }
    assert {len(columns) for columns in lines.values()} == {12}
    time, status, size, _, hop_path, via, media_type, _, fetch, digest, *_ = lines[
        site.url("/site/paper.pdf")
    ]
    assert (status, size, hop_path, via, media_type) == (
        "200",
        "300000",
        "L",
        site.url("/site/"),
        "application/pdf",
    )
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z \d{17}\+\d+", f"{time} {fetch}")
    assert digest == run.find_records(site.url("/site/paper.pdf"))[0].fields["WARC-Payload-Digest"]
    assert [lines[site.url(path)][4] for path in ("/robots.txt", "/site/landing", "/data/one")] == [
        "P",
        "LR",
        "LLE",
    ]


def test_heritrix_reports_are_consistent(run, site):
    def read_report(name):
        return (run.directory / f"reports/{name}-report.txt").read_text().splitlines()

    assert read_report("seeds")[1:] == [f"200 CRAWLED {site.url('/site/')}"]
    assert "1 300000 application/pdf" in read_report("mimetype")
    assert "1 301" in read_report("responsecode")
    response_count = sum(int(line.split()[0]) for line in read_report("responsecode")[1:])
    assert f"URI successes: {response_count}" in read_report("crawl")
    assert read_report("hosts")[1].split()[0] == str(response_count)

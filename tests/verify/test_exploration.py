"""The reader finds what a crawl without clicks overlooked, and `--patch` repairs it."""

import json
import shutil

import pytest

from tests.support.mock_server import JSON, PIXEL, make_page

APP = """<meta name=viewport content="width=device-width">
  <nav><button id=menu>Series</button></nav>
  <select aria-label=Region onchange="load('region-' + value)"><option>north<option>south</select>
  <input placeholder=Search oninput="load('search?q=' + value)">
  <p><button class=a onclick="load('item-7')">Delete</button>
  <p><button class=b onclick="fetch('/data/order', {method: 'PUT'})">Go</button>
  <p><button class=c onclick="load('tick-' + Math.random().toString(36).slice(2))">Shuffle</button>
  <main></main>"""
SCRIPT = """const main = document.querySelector('main');
  const load = (name) => fetch('/data/' + name).then((response) => response.json());
  menu.onpointerdown = (event) => event.isTrusted && load('menu').then((names) => {
    main.innerHTML = names.map((name) => `<a href="/${name}">${name}</a>`).join('<br>') });
  if (innerWidth < 500) main.innerHTML = `<img alt=plan width=50 height=50 src="/${'narrow'}.png">`"""
WITHOUT_CLICKS = ("--delay", 0, "--set", "page.steps=[settle,screenshot,read]")


@pytest.fixture(scope="module")
def origin(new_server):
    server = new_server()
    server.add_response("/", make_page(APP, SCRIPT))
    server.add_response("/robots.txt", "User-agent: *\nDisallow: /private", "text/plain")
    server.add_response("/data/menu", '["wills", "private", "excluded"]', JSON)
    server.add_response("/data/region-south", "[]", JSON)
    server.add_response("/narrow.png", PIXEL, "image/png")
    server.add_response("/wills", make_page("Wills"))
    return server


@pytest.fixture(scope="module")
def crawl(cli, origin):
    return cli.crawl(origin.url(), *WITHOUT_CLICKS, "--exclude", "/excluded").expect(0)


def list_paths(findings, origin):
    return {finding["url"].removeprefix(origin.origin): finding for finding in findings if finding["url"]}


def test_findings_name_action_and_request(cli, crawl, origin, tmp_path):
    directory, request_count = shutil.copytree(crawl.directory, tmp_path / "copy"), len(origin.requests)
    stdout = cli.run("verify", directory, "--explore", 200).expect(3).stdout
    assert len(origin.requests) == request_count
    result = json.loads((directory / "reports/verify.json").read_text())
    (page,) = result["pages"]
    findings = list_paths(page["findings"], origin)
    assert {path: (item["type"], item["device"], item["action"]) for path, item in findings.items()} == {
        "/data/menu": ("request", "desktop", 'click "Series"'),
        "/data/region-south": ("request", "desktop", 'select "south" in "Region"'),
        "/narrow.png": ("broken_image", "phone", "load the page"),
    }
    assert all((directory / finding["screenshot"]).exists() for finding in findings.values())
    assert "script_error" in {finding["type"] for finding in page["findings"]}
    uncapturable = list_paths(page["uncapturable"], origin)
    assert {path.partition("?")[0] for path in uncapturable} == {
        "/data/search",
        "/data/item-7",
        "/data/order",
    }
    assert (result["coverage"]["controls_operated"], result["coverage"]["timed_out"]) == (6, False)
    for output in (stdout, (directory / "reports/index.html").read_text()):
        for evidence in (origin.url("/data/region-south"), "Beyond what a crawl", "1 of 1 template"):
            assert evidence in output


def test_patch_repeats_within_policy(cli, crawl, origin, tmp_path):
    directory, request_count = shutil.copytree(crawl.directory, tmp_path / "copy"), len(origin.requests)
    result = json.loads(cli.run("verify", directory, "--patch", "--json").expect(0).stdout)
    expected = {"/data/menu", "/data/region-south", "/narrow.png", "/wills"}
    assert {url.removeprefix(origin.origin) for url in result["patched"]} == expected
    assert {path for path in origin.paths[request_count:] if "tick" not in path} - {"/robots.txt"} == expected


def test_only_new_script_error_is_a_finding(cli, server):
    broken = server.add_response("/broken", make_page(script="undefinedOnLiveSite()"))
    fragile = server.add_response("/fragile", make_page(script="if (innerWidth == 1000) undefinedInReplay()"))
    crawl = cli.crawl(broken, fragile, *WITHOUT_CLICKS, "--screenshot", "none").expect(0)
    options = ("--set", "page.width=1000", "--explore", 200, "--json")
    pages = json.loads(cli.run("verify", crawl.directory, *options).expect(3).stdout)["pages"]
    assert {page["url"]: [finding["reason"] for finding in page["findings"]] for page in pages} == {
        broken: [],
        fragile: ["undefinedInReplay is not defined"],
    }


def test_patch_completes_page_despite_old_screenshot(cli, server):
    server.add_response("/style.css", "", status=500)
    url = server.add_response("/", make_page("Opening hours", head="<link rel=stylesheet href=/style.css>"))
    crawl = cli.crawl(url, *WITHOUT_CLICKS)
    assert crawl.pages[url]["outcome"] == "partial"
    server.add_response("/style.css", "html { background: navy }", "text/css")

    stdout = cli.run("verify", crawl.directory, "--patch", "--explore", 0, "--json").expect(0).stdout
    assert json.loads(stdout)["pages"][0]["visual_difference"] > 0.9
    page = json.loads((crawl.directory / "pages.jsonl").read_text())
    assert (page["outcome"], page.get("reason", "")) == ("complete", "")
    assert "partial" not in cli.run("why", crawl.directory, url).stdout

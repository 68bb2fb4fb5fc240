"""Applications whose replay clicks fewer controls than the crawl did."""

import json

from tests.support.mock_server import JSON, make_page
from tests.verify.record_removal import remove_records

TOPICS = ["owls", "bats", "elms", "oaks"]
APP = """
const panel = (topic) => Object.assign(document.createElement('p'), {textContent: about(topic)});
const about = (topic) => [...'abcdefgh'].map((letter) => topic + letter).join(' ');
for (const topic of %s) {
  const button = Object.assign(document.createElement('button'), {textContent: topic});
  button.setAttribute('aria-expanded', 'false');
  document.body.append(button);
  %s
}"""
FETCHED = "button.onclick = () => fetch(`%s/${topic}`).then(r => r.json()).then(t => button.after(panel(t)))"
HIDDEN = """const section = document.body.appendChild(panel(topic));
  section.hidden = true;
  button.onclick = () => { section.hidden = false; section.append(' and so on and so forth') }"""


def test_text_behind_unclicked_controls_is_not_lost(cli, server):
    def serve_app(path, handler, extra_script=""):
        return server.add_response(path, make_page(script=APP % (json.dumps(TOPICS), handler) + extra_script))

    for prefix in ("/kept", "/removed"):
        for topic in TOPICS:
            server.add_response(f"{prefix}/{topic}", json.dumps(prefix[1:] + topic), JSON)
    good = [serve_app("/fetched", FETCHED % "/kept"), serve_app("/hidden", HIDDEN)]
    missing_resource_url = serve_app("/missing-resource", FETCHED % "/removed")
    missing_text_url = serve_app(
        "/missing-text", FETCHED % "/kept", "if (innerWidth == 1360) document.body.append(panel('wide'))"
    )
    crawl = cli.capture(
        *good, missing_resource_url, missing_text_url, "--delay", 0, "--screenshot", "none"
    ).expect(0)
    assert all(
        b"oaksh" in crawl.get_payload(f"urn:text:{url}")
        for url in (*good, missing_resource_url, missing_text_url)
    )
    remove_records(crawl.directory, lambda url, _: url.endswith("/removed/oaks"))

    overrides = ("--set", "page.max_clicks=1", "--set", "page.width=1000")
    result = json.loads(cli.run("verify", crawl.directory, "--json", *overrides).expect(3).stdout)
    pages = {page["url"]: page for page in result["pages"]}
    assert {url for url, page in pages.items() if page["verdict"] == "good"} == set(good)
    assert [line.split()[0] for line in pages[missing_text_url]["lost_lines"]] == ["widea"]

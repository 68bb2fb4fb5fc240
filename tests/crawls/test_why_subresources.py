import json

import pytest

from tests.console.console_client import ConsoleClient
from tests.support.mock_server import PIXEL, make_page


@pytest.fixture(scope="module")
def site(new_server):
    server = new_server()
    images = "".join(f"<img src=/assets/{name}.png>" for name in ("logo", "dead", "excluded"))
    server.add_response(
        "/docs/", make_page(f"{images}<a href=/docs/next>next</a><a href=/assets/logo.png>logo</a>")
    )
    server.add_response("/docs/next", make_page("<img src=/assets/next.png>"))
    for name in ("logo", "next"):
        server.add_response(f"/assets/{name}.png", PIXEL, "image/png")
    return server


@pytest.fixture(scope="module")
def directory(cli, site):
    return cli.crawl(site.url("/docs/"), "--delay=0", "--exclude=excluded").expect(0).directory


@pytest.mark.parametrize(
    ("name", "state", "detail", "trail"),
    [
        ("next", "complete", "status 200", ["/docs/", "/docs/next"]),
        ("dead", "failed", "status 404", ["/docs/"]),
        ("excluded", "blocked", "the job excludes it", ["/docs/"]),
    ],
)
def test_why_names_the_page_and_the_result(cli, site, directory, name, state, detail, trail):
    explanation = json.loads(
        cli.run("why", directory, site.url(f"/assets/{name}.png"), "--json").expect(0).stdout
    )
    assert (explanation["state"], explanation["trail"]) == (state, list(map(site.url, trail)))
    assert detail in " ".join(explanation["details"])


def test_console_explains_subresource(cli, site, directory):
    with ConsoleClient(cli, directory.parent) as console:
        response = console.client.get(
            f"/jobs/{directory.name}/why", params={"url": site.url("/assets/dead.png")}
        )
    assert f"it is a subresource of {site.url('/docs/')}" in response.text

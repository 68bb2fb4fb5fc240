"""Failures outside the proxy's view, and in a job's own code, are reported under their real cause."""

import pytest

from browsercrawl import api
from browsercrawl.browser.cdp_page import CdpPage
from browsercrawl.errors import UsageError
from browsercrawl.settings.loading import load_settings
from tests.browser.harness import get_link_urls
from tests.support.mock_server import MockHandler, make_page


def test_transport_failure_makes_the_page_partial(harness, site):
    async def fail_request(route):
        await route.abort("connectionrefused")

    async def intercept():
        await (await harness.tab.ensure_open()).page.route("**/app.js", fail_request)

    harness.run(intercept())
    rendering = harness.visit(site.add_response("/blank", make_page("<script src=/app.js></script>")))
    assert rendering.crashed
    (error,) = rendering.losses
    assert error.startswith(site.url("/app.js"))
    assert "ERR_CONNECTION_REFUSED" in error


def test_page_and_origin_errors_are_not_transport_failures(harness, site):
    site.routes["/reset"] = lambda handler: handler.send_raw(b"")
    site.routes["/hang"] = MockHandler.hang
    site.add_response("/no-cors", "{}")
    policy = "<meta http-equiv=Content-Security-Policy content=\"img-src 'none'\">"
    script = f"""for(const url of ['/reset','/missing','{site.third_party}/no-cors'])fetch(url);
        const aborter=new AbortController;fetch('/hang',aborter);aborter.abort()"""
    rendering = harness.visit(
        site.add_response("/broken", make_page("<img src=/forbidden.png>", script, policy))
    )
    assert (rendering.losses, rendering.crashed) == ([], False)


async def raise_value_error(visit):
    raise ValueError("no such table")


async def raise_playwright_error(visit):
    await visit.window.page.evaluate("missingName")


@pytest.mark.parametrize(
    ("step", "message"), [(raise_value_error, "no such table"), (raise_playwright_error, "missingName")]
)
def test_failing_plugin_step_makes_the_page_partial(harness, site, tmp_path, monkeypatch, step, message):
    name = step.__name__
    (info := tmp_path / "failing-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: failing\nVersion: 1")
    (info / "entry_points.txt").write_text(f"[browsercrawl.steps]\n{name} = {__name__}:{name}")
    monkeypatch.syspath_prepend(tmp_path)
    url = site.add_response("/plugin", make_page("<a href=/next>on</a>"))
    rendering = harness.visit(url, {"steps": ["settle", name, "read"]})
    (error,) = rendering.losses
    assert error.startswith(f"the {name} step failed")
    assert message in error
    assert (rendering.crashed, rendering.text.split()) == (False, ["Case", "on"])
    assert get_link_urls(rendering) == [site.url("/next")]


def test_edited_script_is_read_again(harness, site, tmp_path):
    script, url = tmp_path / "site.js", site.add_response("/scripted", make_page())
    for path in ("/first", "/second"):
        script.write_text(f"return ['{path}']")
        assert get_link_urls(harness.visit(url, {"behaviours": [{"script": script}]})) == [site.url(path)]


def test_non_utf8_script_is_rejected(tmp_path):
    (script := tmp_path / "latin.js").write_bytes("// menu\nclick('Détails')".encode("latin-1"))
    with pytest.raises(UsageError, match=r"latin\.js is not valid UTF-8 \(line 2\)"):
        load_settings(values={"page": {"behaviours": [{"script": script}]}})


def test_page_that_the_tab_never_requested_is_not_complete(site, tmp_path, monkeypatch):
    async def abort_navigation(_window, _url):
        return "net::ERR_ABORTED"

    monkeypatch.setattr(CdpPage, "navigate", abort_navigation)
    urls = [
        site.add_response("/unloaded", make_page()),
        site.add_response("/file.zip", b"PK", "application/zip"),
    ]
    result = api.capture(urls, out=tmp_path, delay=0, settings={"pace": {"attempts": 1}})
    assert {page.url: (page.outcome, page.reason) for page in result.pages()} == {
        urls[0]: ("partial", "the browser never loaded the page"),
        urls[1]: ("complete", ""),
    }

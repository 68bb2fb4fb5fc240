"""With a login, cross-site frames run in their own processes, and are still captured and guarded."""

import json
from datetime import UTC, datetime

import pytest

from browsercrawl.browser.pool import SharedBrowserPools
from browsercrawl.browser.replay import replay_page
from browsercrawl.settings.loading import load_settings
from tests.browser.harness import BrowserHarness, decode_png, get_link_urls
from tests.support.mock_server import TALL_SPACER, make_image_script, make_page

EMPTY_STATE = {"cookies": [], "origins": []}


@pytest.fixture(scope="module")
def harness(tmp_path_factory, site):
    with BrowserHarness(
        tmp_path_factory.mktemp("harness"), site.url(), allow_private=["127.0.0.0/8", "::1"]
    ) as harness:
        harness.browser.set_storage_state(EMPTY_STATE)
        yield harness


def serve_framed(site, path, html):
    """Serve `html` as a cross-site frame, and return the URL of the page that embeds it."""
    site.add_response(f"{path}-frame", html)
    frame = f"<iframe src={site.third_party}{path}-frame style='position:fixed;inset:0' width=600 height=400>"
    return site.add_response(path, make_page(f"{frame}</iframe><a href=/top-link>top</a>"))


async def list_frame_targets(tab):
    infos = (await (await tab.ensure_open()).send("Target.getTargets"))["targetInfos"]
    return [info["url"] for info in infos if info["type"] == "iframe"]


def test_out_of_process_frames_are_read_scrolled_and_guarded(harness, site):
    site.add_response("/innermost", make_page("<p>Nested text</p><a href=/nested-link>on</a>"))
    on_click = make_image_script("/clicked") + ";fetch('/write',{method:'DELETE'})"
    body = f"""<style>html{{background:blue}}</style><iframe src={site.url("/innermost")}></iframe>
        {TALL_SPACER}<button onclick="{on_click}">Show more</button>"""
    script = f"""onscroll=()=>{{onscroll=null;{make_image_script("/scrolled")}}};
        fetch('/data').then(response=>response.text()).then(text=>document.body.append(text));
        setTimeout(()=>document.body.insertAdjacentHTML('beforeend','<p>Timer text'),25000);
        try{{top.location='/hijack'}}catch{{}}"""
    site.add_response("/data", "Fetched text")
    url = serve_framed(site, "/isolated", make_page(body, script))
    for _ in range(2):  # the second visit reuses the tab
        rendering = harness.visit(url)
        assert rendering.losses == []
        for expected in ("Nested text", "Fetched text", "Timer text"):
            assert rendering.text.count(expected) == 1
        assert site.url("/nested-link") in get_link_urls(rendering)
        assert decode_png(rendering.view).getpixel((500, 300)) == (0, 0, 255)
    assert f"{site.third_party}/isolated-frame" in harness.run(list_frame_targets(harness.tab))
    assert {"/scrolled", "/clicked", "/write", "/hijack"} & set(site.paths) == {"/scrolled", "/clicked"}


def test_frame_that_navigates_back_into_the_page_process_is_read(harness, site):
    destination = site.add_response("/destination", make_page("<p>Destination text"))
    url = serve_framed(
        site, "/swap", make_page(script=f"fetch('/pending');location={json.dumps(destination)}")
    )
    rendering = harness.visit(url)
    assert ("Destination text" in rendering.text, rendering.losses) == (True, [])


def test_links_are_extracted_despite_frozen_frame(harness, site):
    url = serve_framed(site, "/frozen", make_page(script="setTimeout(()=>{for(;;);},5000)"))
    rendering = harness.visit(url, {"frozen_timeout": 3})
    assert "froze" in rendering.losses[0]
    assert site.url("/top-link") in get_link_urls(rendering)


def test_replay_clock_reaches_out_of_process_frames(harness, site):
    url = serve_framed(
        site, "/clock", make_page(script="document.body.append('Year '+new Date().getFullYear())")
    )
    settings, time = load_settings(values={"seeds": [url]}), datetime(2011, 6, 1, tzinfo=UTC)
    rendering = harness.run(
        replay_page(harness.tab, harness.begin_page(url), settings, time, perturbed=False)
    )
    assert "Year 2011" in rendering.text


def test_shared_browser_is_isolated_for_jobs_with_a_login(harness, site, tmp_path):
    (state_file := tmp_path / "state.json").write_text(json.dumps(EMPTY_STATE))

    async def list_isolation_modes():
        async with SharedBrowserPools() as browsers:
            anonymous, logged_in, replay = (
                browsers.create_pool(
                    load_settings(values={"seeds": [site.url()], **values}), harness.proxy.spki, ""
                )
                for values in ({}, {"storage_state": state_file}, {})
            )
            replay.set_storage_state(EMPTY_STATE)
            return [
                (await browser.get_process()).site_isolation for browser in (anonymous, logged_in, replay)
            ]

    assert harness.run(list_isolation_modes()) == [False, True, True]

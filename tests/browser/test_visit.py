"""The results of a visit: screenshots, limits, and the job's own behaviors."""

import time

import pytest

from browsercrawl.errors import UsageError
from browsercrawl.settings.loading import load_settings
from tests.browser.harness import decode_png, get_link_urls
from tests.support.mock_server import JS, PIXEL, TALL_SPACER, MockHandler, make_image_script, make_page

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 128, 0), (0, 0, 255), (255, 255, 255)
NO_MARGIN_STYLE = "<style>body{margin:0}h1{display:none}</style>"
PAINT_ON_INTERSECTION = """const o=new IntersectionObserver(es=>es.forEach(e=>
    e.target.style.background=e.isIntersecting?e.target.id:e.target.style.background));
    document.querySelectorAll('[id]').forEach(it=>o.observe(it))"""


def test_screenshot_is_unaffected_by_clicks(harness, site):
    body = f"""{NO_MARGIN_STYLE}<div id=green style=height:500px></div>{TALL_SPACER}
        <button onclick="localStorage.dark=1;document.cookie='dark=1';
        green.style.background='red'">+</button>"""
    script = f"if(!localStorage.dark&&!document.cookie)setTimeout(()=>{{{PAINT_ON_INTERSECTION}}},3000)"
    url = site.add_response("/first-sight", make_page(body, script))
    for _ in range(2):
        view = decode_png(harness.visit(url).view)
        assert (view.size, view.getpixel((600, 250))) == ((1360, 1020), GREEN)


def test_full_page_screenshot_includes_lazy_content(harness, site):
    blocks = "".join(
        f"{TALL_SPACER}<div id={name} style=height:200px></div>" for name in ("red", "green", "blue")
    )
    rendering = harness.visit(
        site.add_response("/blocks", make_page(NO_MARGIN_STYLE + blocks, PAINT_ON_INTERSECTION)),
        screenshot="full",
    )
    image = decode_png(rendering.full_page)
    assert image.size == (1360, 18_600)
    assert [image.getpixel((600, y)) for y in (3000, 6100, 12_300, 18_500)] == [WHITE, RED, GREEN, BLUE]


def test_screenshot_of_tall_page_with_pending_font(harness, site):
    site.routes["/font"] = MockHandler.hang
    style = "<style>@font-face{font-family:f;src:url(/font)}body{font-family:f;height:1000000px}</style>"
    url = site.add_response("/tall", make_page(style, "onscroll=()=>{}"))
    rendering = harness.visit(url, {"answer_timeout": 1, "max_screenshot_height": 2000}, screenshot="full")
    assert decode_png(rendering.full_page).height == 2000
    assert rendering.view
    assert any("page.max_screenshot_height" in note for note in rendering.notes)


def test_pdf(harness, site):
    rendering = harness.visit(site.add_response("/print", make_page()), pdf=True, screenshot="none")
    assert (rendering.pdf[:5], rendering.view) == (b"%PDF-", None)


def test_emulation_change_preserves_inherited_cookies(harness, site):
    harness.visit(site.add_response("/welcome", make_page(), headers={"Set-Cookie": "kept=1; Path=/phone"}))
    script = "document.title=[innerWidth,navigator.language,new Date(0).getHours(),document.cookie]"
    url = site.add_response(
        "/phone", make_page(script=script, head="<meta name=viewport content=width=device-width>")
    )
    phone = {
        "mobile": True,
        "width": 400,
        "height": 800,
        "scale": 2,
        "locale": "ja-JP",
        "timezone": "Asia/Tokyo",
    }
    rendering = harness.visit(url, phone, cookies=harness.request_log.tab_state.loaded_cookies)
    assert (rendering.title, decode_png(rendering.view).size) == ("400,ja-JP,9,kept=1", (800, 1600))
    assert "Mobile Safari" in site.get_requests("/phone")[0].headers["User-Agent"]


def test_tabs_start_with_the_storage_state(harness, site):
    harness.browser.set_storage_state(
        {
            "cookies": [],
            "origins": [{"origin": site.origin, "localStorage": [{"name": "who", "value": "Ada"}]}],
        }
    )
    assert (
        harness.visit(site.add_response("/who", make_page(script="document.title=localStorage.who"))).title
        == "Ada"
    )
    harness.browser.set_storage_state(None)


def test_each_hash_route_reloads_the_document(harness, site):
    url = site.add_response("/app", make_page(script="document.title=location.hash"))
    assert [harness.visit(url + route).title for route in ("#/a", "#/b")] == ["#/a", "#/b"]


@pytest.mark.parametrize(
    ("trigger", "setting"),
    [("onscroll", "max_batches"), ("b.onclick", "max_batches"), ("b.onclick", "max_clicks")],
)
def test_infinite_feed_stops_at_limit_with_note(harness, site, trigger, setting):
    script = f"""let n=0;{trigger}=e=>{{if(e.type=='click'||scrollY+1100>document.body.scrollHeight)
        document.body.insertAdjacentHTML('beforeend',
        `<p style=height:1500px><a href=/item/${{n++}}>item</a>`)}}"""
    rendering = harness.visit(
        site.add_response("/feed", make_page(f"<button id=b>+</button>{TALL_SPACER}", script)), {setting: 4}
    )
    assert 4 <= len(rendering.links) < 20
    assert any(f"page.{setting}" in note for note in rendering.notes)
    assert rendering.losses == []


def test_template_controls_that_reveal_nothing_are_not_clicked_again(harness, site):
    body = "<header><button onclick=\"navigator.sendBeacon('/told')\">☾</button></header>"
    for path, clicks in (("/one", 1), ("/two", 0)):
        harness.visit(site.add_response(path, make_page(body)))
        assert [exchange.url for exchange in harness.request_log.exchanges].count(site.url("/told")) == clicks


def test_link_targets_do_not_count_toward_max_clicks(harness, site):
    body = "".join(f"<a id=section{number}></a>" for number in range(50))
    body += '<a id=icon style="padding: 9px"></a>'
    script = "document.onclick = (event) => event.target == icon && fetch('/behind-the-icon')"
    harness.visit(site.add_response("/manual", make_page(body, script)), page={"max_clicks": 5})
    assert "/behind-the-icon" in site.paths


def test_site_behavior_runs_selectors_and_script(harness, site, tmp_path):
    script = tmp_path / "mine.js"
    script.write_text(f"await 0; {make_image_script('/by-script')}; return ['/named']", encoding="utf-8-sig")
    body = f"""<i onclick="{make_image_script("/by-selector")}">Remove the cover</i>
        <button onclick="{make_image_script("/avoided")}">+</button>"""
    behaviours = [
        {"url": "/custom$", "click": ["i"], "avoid": ["button"], "script": script},
        {"url": "/other", "click": ["button"]},
    ]
    rendering = harness.visit(site.add_response("/custom", make_page(body)), {"behaviours": behaviours})
    assert {"/by-script", "/by-selector", "/avoided"} & set(site.paths) == {"/by-script", "/by-selector"}
    assert site.url("/named") in get_link_urls(rendering)


def test_failing_script_or_selector_makes_the_page_partial(harness, site, tmp_path):
    (tmp_path / "bad.js").write_text("nothing.here")
    page = {"behaviours": [{"script": tmp_path / "bad.js"}], "wait_for": "p["}
    rendering = harness.visit(site.add_response("/plain", make_page()), page)
    assert "is not a valid selector" in rendering.losses[0]
    assert rendering.losses[1] == "bad.js failed: ReferenceError: nothing is not defined"
    assert rendering.view


def test_wait_for_selector(harness, site):
    late = "AbortSignal.timeout(400).onabort=()=>document.body.innerHTML='<main>late</main>'"
    url = site.add_response("/late", make_page(script=late))
    assert harness.visit(url, {"wait_for": "main"}).text == "late"
    assert harness.visit(url, {"wait_for": "aside", "timeout": 6}).losses == [
        "no element matched `aside` in time (page.wait_for)"
    ]


def test_custom_step_list_with_plugin(harness, site, tmp_path, monkeypatch):
    (tmp_path / "stamp.py").write_text(
        "async def run(visit):\n    visit.note(await visit.window.page.title())"
    )
    (info := tmp_path / "stamp-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: stamp\nVersion: 1")
    (info / "entry_points.txt").write_text("[browsercrawl.steps]\nstamp = stamp:run")
    monkeypatch.syspath_prepend(tmp_path)
    url = site.add_response("/steps", "<title>Stamped</title><a href=/next>on</a>")
    rendering = harness.visit(url, {"steps": ["settle", "stamp"]})
    assert (rendering.notes, rendering.view, get_link_urls(rendering)) == (
        ["Stamped"],
        None,
        [site.url("/next")],
    )


@pytest.mark.parametrize(
    "page", [{"steps": ["scrol"]}, {"timezone": "Oslo"}, {"behaviours": [{"script": "/no.js"}]}]
)
def test_invalid_page_settings_are_rejected(page):
    with pytest.raises(UsageError, match=f"page.{next(iter(page))}"):
        load_settings(values={"page": page})


def test_pending_script_does_not_block_parsing(harness, site):
    site.routes["/stuck.js"] = MockHandler.hang
    url = site.add_response("/stuck", make_page("<script src=/stuck.js></script><a href=/after>on</a>"))
    assert get_link_urls(harness.visit(url, {"answer_timeout": 1})) == [site.url("/after")]


def test_finished_page_sends_no_more_requests(harness, site):
    site.add_response("/beat", PIXEL)
    site.add_response("/beater.js", "setInterval(()=>fetch('/beat',{method:'POST'}),20);postMessage(0)", JS)
    script = "new Worker('/beater.js');setInterval(()=>navigator.sendBeacon('/beat'),20)"
    harness.visit(site.add_response("/restless", make_page(script=script)))
    time.sleep(1)  # a worker's last request may be in transit; the proxy refuses it between pages
    harness.visit(site.add_response("/calm", make_page()))
    assert [
        exchange.url for exchange in harness.request_log.exchanges if exchange.url.endswith("/beat")
    ] == []


def test_link_to_cached_file_is_requested_again(harness, site):
    image = site.add_response("/cached.png", PIXEL, "image/png", headers={"Cache-Control": "max-age=999"})
    harness.visit(site.add_response("/gallery", make_page(f"<img src={image}>")))
    assert harness.visit(image) is None
    assert harness.request_log.document.status == 200


def test_error_response_is_not_reloaded(harness, site):
    harness.visit(site.add_response("/challenge", make_page(script="location.reload()"), status=403))
    assert len(site.get_requests("/challenge")) == 1


def test_rerendered_button_shares_max_batches(harness, site):
    script = """let n=0;const more=()=>box.innerHTML=`<a href=/item/${n++}>item</a><button>+</button>`;
        more();box.onclick=e=>e.target.matches('button')&&more()"""
    rendering = harness.visit(
        site.add_response("/redrawn", make_page("<div id=box></div>", script)), {"max_batches": 4}
    )
    assert any("page.max_batches" in note for note in rendering.notes)
    assert len(rendering.links) < 20

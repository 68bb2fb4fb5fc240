"""Timers, scrolling, clicks and blocked requests add to the text and the renditions, and remove nothing."""

import pytest

from browsercrawl.browser.steps import EARLY_TIMERS, order_steps
from browsercrawl.settings.page import STEPS
from tests.browser.harness import decode_png
from tests.support.mock_server import TALL_SPACER, make_image_script, make_page

GREEN = (0, 128, 0)
STYLE = "<style>body{margin:0}h1{display:none}#box{height:400px;background:green}</style>"
ARTICLE = "<div id=box>The full article</div>"
COVER = "style=position:fixed;inset:0;background:red"
OVERLAY = f"document.body.insertAdjacentHTML('beforeend','<div {COVER}>Pay</div>')"
LONG_TEXT = "The harbour was rebuilt after the storm. " * 10

REMOVALS = {
    "expiring_notice": (ARTICLE, "setTimeout(()=>box.remove(),8000)"),
    "countdown": (ARTICLE, "let n=8;setInterval(()=>--n||box.remove(),1000)"),
    "overlay": (ARTICLE, f"setTimeout(()=>{OVERLAY},6000)"),
    "paywall": (ARTICLE, "setTimeout(()=>{box.firstChild.data='Pay';box.style.background='red'},20000)"),
    "css_animation": (
        f"<style>@keyframes a{{to{{visibility:hidden}}}}#box{{animation:a 1s 8s both}}</style>{ARTICLE}",
        "",
    ),
    "blocked_write_on_scroll": (
        ARTICLE + TALL_SPACER,
        "onscroll=()=>fetch('/write',{method:'DELETE'}).catch(()=>document.body.innerHTML='Error')",
    ),
    "added_then_removed": (
        "",
        f"setTimeout(()=>document.body.innerHTML='{ARTICLE}',4000);setTimeout(()=>box.remove(),9000)",
    ),
    "splash_screen": (
        f"<div id=box>The full article {LONG_TEXT}</div><div id=splash {COVER}>Welcome</div>",
        "setTimeout(()=>splash.remove(),4000)",
    ),
    "progress_message": ("Loading…", f"setTimeout(()=>document.body.innerHTML='{ARTICLE}',4000)"),
}


@pytest.mark.parametrize("name", REMOVALS)
def test_artifacts_retain_removed_content(harness, site, name):
    body, script = REMOVALS[name]
    rendering = harness.visit(
        site.add_response(f"/{name}", make_page(body, script, STYLE)), screenshot="full"
    )
    assert rendering.losses == []
    assert rendering.text.count("The full article") == 1
    assert '<div id="box">The full article' in rendering.dom.replace(script, "")
    assert [decode_png(png).getpixel((900, 300)) for png in (rendering.view, rendering.full_page)] == [
        GREEN
    ] * 2


def test_error_screen_after_a_blocked_write_is_not_text(harness, site):
    script = """more.onclick=()=>fetch('/write',{method:'DELETE'})
        .catch(()=>document.body.innerHTML='Something went wrong. '.repeat(6))"""
    url = site.add_response(
        "/error-screen", make_page(f"<p>{LONG_TEXT}</p><button id=more>Show more</button>", script)
    )
    assert harness.visit(url).text.split() == f"Case {LONG_TEXT} Show more".split()
    assert any(exchange.method == "DELETE" for exchange in harness.request_log.exchanges)


def test_pdf_is_printed_before_a_timer_clears_the_page(harness, site):
    body = "<p style=break-after:page>One<p style=break-after:page>Two<p>Three"
    url = site.add_response("/pdf", make_page(body, "setTimeout(()=>document.body.innerHTML='Expired',7000)"))
    assert harness.visit(url, pdf=True).pdf.count(b"/Type /Page\n") == 3


@pytest.mark.parametrize("steps", [STEPS, ("settle", "read")])
def test_text_starts_with_the_first_view_and_gains_each_later_state(harness, site, steps):
    script = "for(let [text,ms] of [['Second',4000],['Third',7000]])setTimeout(()=>slide.textContent=text,ms)"
    url = site.add_response("/slides", make_page("<p id=slide>First<p>Footer", script))
    assert harness.visit(url, {"steps": list(steps)}).text.split() == [
        "Case",
        "First",
        "Footer",
        "Second",
        "Third",
    ]


def test_rows_of_a_virtual_list_are_all_kept(harness, site):
    script = "onscroll=()=>row.textContent='Row'+Math.floor(scrollY/1500)"
    text = harness.visit(
        site.add_response("/rows", make_page(f"<p id=row>Row0</p>{TALL_SPACER}", script))
    ).text
    assert text.split() == ["Case", "Row0", "Row1", "Row2", "Row3"]


def test_lazy_content_that_a_timer_sets_up_is_scrolled_to(harness, site):
    script = f"onscroll=()=>{{}};setTimeout(()=>onwheel=()=>scrollY>3000&&{make_image_script('/lazy')},5000)"
    harness.visit(site.add_response("/late-listener", make_page(TALL_SPACER, script)))
    assert "/lazy" in site.paths


def test_shadow_text_is_extracted_once_in_reading_order(harness, site):
    body = """<p>one</p>
        <div id=card><b slot=last>six</b><span slot=first>three</span><i slot=none>unslotted</i></div>
        <p>se<span id=inline></span>n</p>
        <div><template shadowrootmode=closed><p>eight</p><span><template shadowrootmode=open>nine</template>
            </span><slot></slot></template> ten</div>
        <div id=hiddenHost hidden></div>
        <details><summary>eleven</summary>collapsed<p id=last></p></details>"""
    script = """const attach=(host,mode,html)=>Object.assign(host.attachShadow({mode}),{innerHTML:html});
        const root=attach(card,'closed',`<style>p{color:red}</style>two <slot name=first>unused</slot>
            <div><slot name=last></slot></div><p hidden>hidden</p>`);
        attach(root.querySelector('div'),'open','<slot name=empty>four</slot><br>five <slot></slot>');
        attach(inline,'open','ve');attach(hiddenHost,'open','<p>hidden');attach(last,'open','collapsed')"""
    text = harness.visit(site.add_response("/shadow", make_page(body, script))).text
    assert text.splitlines() == [
        "Case",
        "one",
        "two three",
        "four",
        "five six",
        "seven",
        "eight",
        "nine ten",
        "eleven",
    ]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("settle scroll pdf linger read reveal", ["settle", "pdf", "read", "scroll", "linger", "reveal"]),
        ("settle scroll reveal screenshot", ["settle", "scroll", EARLY_TIMERS, "reveal", "screenshot"]),
        ("settle read plugin", ["settle", "read", EARLY_TIMERS, "plugin"]),
        ("scroll plugin read", ["scroll", "plugin", "read"]),
    ],
)
def test_order_steps_moves_artifacts_before_exploration(names, expected):
    assert order_steps(names.split()) == expected

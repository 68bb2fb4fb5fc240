"""The console's pages in Chromium, operated by keyboard."""

import html
import re
import zipfile
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from tests.console.console_client import ADMIN, CONTACT
from tests.support.endurance import block_response
from tests.support.mock_server import make_link_page
from tests.support.waiting import wait_until

pytestmark = pytest.mark.outside

MARKUP = "<img src=x id=injected onerror=alert(1)>\"'"
MARKUP_PATH = "/site/#/<img/src/id=injected>&lt;'"


@pytest.fixture
def page(page, console):
    """A page that is signed in to the console."""
    page_errors = []
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    page.on("pageerror", lambda error: page_errors.append(error))
    page.goto(console.url)
    expect(page.get_by_label("Login")).to_be_focused()
    for text, key in zip(ADMIN, ("Tab", "Enter"), strict=True):
        page.keyboard.type(text)
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    yield page
    expect.set_options(timeout=None)
    assert not page_errors


def press_control(page, name):
    """Press Enter on a button or link, after the editor has finished re-rendering."""
    button, link = (
        page.get_by_role(role, name=name, exact=True, disabled=False) for role in ("button", "link")
    )
    expect(page.locator("#editor[aria-busy]")).to_have_count(0)
    button.or_(link).first.wait_for()
    page.wait_for_load_state()
    assert not page.locator("#notice").text_content()
    button.or_(link).first.press("Enter")


def get_field(page, name):
    return page.locator(f"[id='value:{name}']")


def open_panel(page, name):
    expect(page.locator("#editor:not([aria-busy])")).to_be_visible()
    page.locator(f"[id='panel:{name}'] > summary").press("Enter")


@pytest.fixture(scope="module")
def finished_job(console, new_server):
    """A rendered crawl with markup in its name, in a page title and in a URL."""
    server = new_server()
    seed = server.add_response("/site/", f"<title>{MARKUP}</title>" + make_link_page("links"))
    server.add_response("/site/links", make_link_page(html.escape(MARKUP_PATH)))
    job_id = console.submit_job(MARKUP, seed, render="always")
    console.wait_for_job(job_id)
    markup_url = server.url(MARKUP_PATH).replace("<", "%3C").replace(">", "%3E")
    return SimpleNamespace(id=job_id, url=f"{console.url}/jobs/{job_id}", markup_url=markup_url)


def test_jobs_created_in_editor_run_when_queue_is_released(page, console, server):
    press_control(page, "Hold the queue")
    expect(page.locator("#crawler")).to_contain_text("queue held")

    press_control(page, "New job")
    press_control(page, "polite")
    page.locator("#name").fill("Original")
    get_field(page, "seeds").fill(server.add_response("/original/", make_link_page()))
    get_field(page, "contact").fill(CONTACT)
    open_panel(page, "general")
    get_field(page, "render").select_option("never")
    press_control(page, "Add to the queue")
    page.wait_for_url("**/jobs/original-*")

    press_control(page, "Copy")
    page.locator("#name").fill("Duplicate")
    get_field(page, "seeds").fill(server.add_response("/duplicate/", make_link_page()))
    press_control(page, "Add to the queue")
    page.wait_for_url("**/jobs/duplicate-*")

    press_control(page, "Jobs")
    expect(page.get_by_label("Pending jobs").get_by_role("link", name="Edit")).to_have_count(2)
    assert not server.requests
    press_control(page, "Run the queue")
    for name in ("Original", "Duplicate"):
        expect(page.get_by_label("Ended jobs")).to_contain_text(name)
    assert {"/original/", "/duplicate/"} <= set(server.paths)


def test_missing_required_field_receives_focus(page, console):
    page.goto(f"{console.url}/new/job")
    page.locator("#name").fill("No contact")
    get_field(page, "seeds").fill("site.test")
    press_control(page, "Add to the queue")
    expect(page.locator("[data-field=contact] .problem")).to_contain_text("Enter the URL")
    expect(get_field(page, "contact")).to_be_focused()


def test_domain_override_shows_inherited_value(page, console):
    page.goto(f"{console.url}/new/job?profile=polite")
    open_panel(page, "overrides")
    page.get_by_label("Domain", exact=True).fill("site.test")
    page.keyboard.press("Enter")
    delay_field = get_field(page, "overrides.site.test.delay")
    expect(delay_field).to_have_attribute("placeholder", "Inherited: 3")
    delay_field.fill("0")
    press_control(page, "Edit as YAML")
    expect(page.get_by_label("The job as YAML")).to_have_value(re.compile(r"site\.test:\s+delay: 0"))


def test_paused_job_continues_with_edited_settings(page, console, server):
    seed = server.add_response("/site/", make_link_page("excluded"))
    release = block_response(server, "/site/")
    job_id = console.submit_job("Running", seed)
    job_url = f"{console.url}/jobs/{job_id}"
    wait_until(lambda: server.get_requests("/site/"))
    expect(page.get_by_label("Running jobs").get_by_role("link", name="Running")).to_be_visible()

    page.goto(job_url)
    press_control(page, "Pause")
    expect(page.locator("#crawler")).to_contain_text("Paused")
    release.set()
    press_control(page, "Edit")
    get_field(page, "exclude").fill("excluded")
    get_field(page, "seeds").fill(server.add_response("/added/", make_link_page()))
    press_control(page, "Apply the changes")
    page.wait_for_url(job_url)
    wait_until(lambda: console.call_api("GET", f"/jobs/{job_id}/logs/events?regex=seeds.added")["lines"])
    press_control(page, "Continue")

    assert console.wait_for_job(job_id)["state"] == "finished"
    assert "/added/" in server.paths
    assert "/site/excluded" not in server.paths


def test_overview_shows_screenshot(page, finished_job):
    page.goto(finished_job.url)
    screenshot = page.get_by_role("img", name=f"Screenshot of {MARKUP}").first
    screenshot.scroll_into_view_if_needed()
    expect(screenshot).not_to_have_js_property("naturalWidth", 0)


def test_log_is_filtered_by_regex(page, finished_job):
    page.goto(finished_job.url)
    press_control(page, "Logs")
    page.get_by_label("Regular expression").fill(r"200 .*/site/links L ")
    page.keyboard.press("Enter")
    expect(page.locator(".line")).to_have_count(1)


def test_wacz_is_exported_for_download(page, finished_job):
    page.goto(finished_job.url)
    press_control(page, "Archive")
    press_control(page, "Package as WACZ")
    with page.expect_download() as download:
        press_control(page, "Download the WACZ")
    assert "datapackage.json" in zipfile.ZipFile(download.value.path()).namelist()


def test_report_opens_after_verification(page, finished_job):
    page.goto(f"{finished_job.url}/archive")
    press_control(page, "Verify and patch")
    expect(page.locator("#archive")).to_contain_text("replayed correctly")
    press_control(page, "Open the report")
    expect(page.locator("#page-grid")).to_contain_text(MARKUP)


def test_every_page_escapes_markup_on_narrow_viewport(page, console, finished_job):
    job_url, markup_url = finished_job.url, finished_job.markup_url
    expected_text_by_url = {
        console.url: MARKUP,
        f"{console.url}/new": MARKUP,
        f"{console.url}/new/job?job={finished_job.id}": MARKUP,
        job_url: markup_url,
        f"{job_url}/pages": markup_url,
        f"{job_url}/logs?log=events": markup_url,
        f"{job_url}/logs?regex=({MARKUP}": MARKUP,
        f"{job_url}/why?url={quote(markup_url, safe='')}": markup_url,
        f"{job_url}/edit": MARKUP,
        f"{job_url}/archive": MARKUP,
    }
    page.set_viewport_size({"width": 360, "height": 640})
    for url, expected_text in expected_text_by_url.items():
        page.goto(url)
        assert expected_text in page.locator("main").text_content(), url
        assert not page.locator("#injected").count(), url
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, url


def test_replay_host_receives_no_session_cookie(page, console, finished_job):
    replay_url = console.call_api("POST", f"/jobs/{finished_job.id}/replay")["url"]
    assert urlsplit(replay_url).hostname.endswith(".localhost")
    assert page.context.cookies(console.url)
    assert not page.context.cookies(replay_url)


def test_editor_switches_between_form_and_yaml(page, console):
    page.goto(f"{console.url}/new/job")
    get_field(page, "seeds").fill("site.test")
    open_panel(page, "rules")
    page.get_by_label("Would this link").fill("https://site.test/shop")
    for button in ("Add a rule", "+ reject", "+ not", "+ regex", "Test"):
        press_control(page, button)
    expect(page.locator("[data-field='rules[1].reject.not.regex'] .problem")).to_contain_text("Enter a value")
    page.keyboard.type("/news/")
    press_control(page, "Test")
    expect(page.locator("#test-url output")).to_contain_text("refused")

    open_panel(page, "page")
    for button in ("Change steps", "Remove consent", "Move settle down", "Edit as YAML"):
        press_control(page, button)
    yaml = page.get_by_label("The job as YAML")
    expect(yaml).to_be_visible()
    text = yaml.input_value()
    assert "steps:\n    - wait_for\n    - settle\n    - screenshot\n" in text
    yaml.fill(f"browser: sh\n{text}")
    press_control(page, "Edit as a form")
    expect(page.locator("#yaml-field .problem")).to_contain_text("Line 1, browser")
    yaml.fill(f"delay: 1m\n{text}")
    press_control(page, "Edit as a form")
    expect(get_field(page, "delay")).to_have_value("60")

    page.get_by_label("Profile name").fill("News only")
    press_control(page, "Save the profile")
    expect(page.locator("#save-profile output")).to_contain_text("Saved")
    saved = console.call_api("GET", "/profiles/News only")
    assert (saved["rules"], saved["delay"]) == ([{"reject": {"not": {"regex": ["/news/"]}}}], 60)


def test_heritrix_import_fills_form(page, console):
    job = b"""<beans><bean id="seeds" class="org.archive.modules.seeds.TextSeedModule">
        <property name="textSource">
        <bean class="org.archive.spring.ConfigFile"><property name="path" value="seeds.txt"/></bean>
        </property></bean></beans>"""
    files = {"crawler-beans.cxml": job, "seeds.txt": b"http://site.test/a/\n"}
    page.goto(f"{console.url}/new/job")
    page.locator("#files").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )
    press_control(page, "Replace the settings")
    expect(get_field(page, "seeds")).to_have_value("http://site.test/a/")
    expect(page.locator("#heritrix output")).to_contain_text("Converted with a difference")


def test_an_erased_password_is_typed_again_on_the_job_page(page, console, server):
    job = console.submit_job(
        "Private", server.add_response("/", make_link_page()).replace("//", "//me:open-sesame@")
    )
    console.wait_for_job(job)
    page.goto(f"{console.url}/jobs/{job}")
    page.get_by_text("passwords were erased").click()
    page.locator("input[type=password]").fill("open-sesame")
    with page.expect_response(f"**/jobs/{job}*"):  # the heading refreshes itself meanwhile
        pass
    press_control(page, "Use for the next run")
    expect(page.get_by_role("button", name="Forget passwords")).to_be_visible()
    assert console.call_api("GET", f"/jobs/{job}/passwords") == []

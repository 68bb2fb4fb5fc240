"""Login forms as sites really build them, in one Chromium behind the proxy."""

import json
from urllib.parse import parse_qsl

import pytest

from browsercrawl.browser import login as signing_in
from browsercrawl.browser.login import LoginError, log_in_with_form
from browsercrawl.browser.pool import BrowserPool
from browsercrawl.settings.sections import FormLogin
from tests.proxy.harness import ProxyHarness
from tests.support.mock_server import JSON

ACCOUNT = {"user": "ann", "pass": "s3cret-word"}
INPUTS = "<input name=user><input type=password name=pass>"
TWO_STEPS = """<main><input id=user><button onclick=next()>Next</button></main><script>
const main = document.querySelector('main');
function next() {
  window.who = user.value;
  main.innerHTML = '<input id=pass type=password><div role=button onclick=send()>Sign in</div>';
}
async function send() {
  const body = new URLSearchParams({user: who, pass: pass.value});
  main.textContent = 'One moment';
  localStorage.token = await (await fetch('/token', {method: 'POST', body})).json();
  main.innerHTML = '<p id=hello>Hello';
}</script>"""


@pytest.fixture(scope="module")
def site(new_server):
    server = new_server()
    server.add_response("/in", "Welcome", headers={"Set-Cookie": "sid=1"})
    server.add_response("/token", json.dumps("abc"), JSON)
    server.add_response("/no", "Wrong password. Go back.")
    server.add_response("/inner", f"<form method=post action=/in>{INPUTS}</form>")
    return server


@pytest.fixture(scope="module")
def log_in(site, tmp_path_factory):
    proxy_harness = ProxyHarness(tmp_path_factory.mktemp("crawl"), site.url())
    browser = proxy_harness.run(
        BrowserPool(proxy_harness.settings, proxy_harness.proxy.spki, "test").__aenter__()
    )

    def run(page, fields=ACCOUNT, url=None, **login_options):
        site.requests.clear()
        login = FormLogin(url=url or site.add_response("/form", page), fields=fields, **login_options)
        traffic = proxy_harness.begin_page(login.url, should_record=False)
        return proxy_harness.run(
            log_in_with_form(
                browser, proxy_harness.listener.url, traffic, login, {"cookies": [], "origins": []}
            )
        )

    yield run
    proxy_harness.run(browser.__aexit__())
    proxy_harness.close()


def get_posted_forms(site):
    return [dict(parse_qsl(request.body.decode())) for request in site.requests if request.method == "POST"]


def test_all_field_types_in_form_selected_by_xpath(log_in, site):
    page = f"""<form method=post action=/no>{INPUTS}</form>
    <form method=post action=/in id=staff>{INPUTS}<input type=hidden name=realm>
      <select name=lang><option>en<option>nb</select> <input type=checkbox name=keep checked>
      <input type=radio name=as value=guest checked><input type=radio name=as value=editor>
      <button name=cancel value=1>Cancel</button><button name=go value=1>Go</button></form>
    <div style="position: fixed; inset: 0">A banner over it all</div>"""
    other_fields = {"realm": "staff", "lang": "nb", "as": "editor", "go": "1"}
    result = log_in(page, ACCOUNT | other_fields | {"keep": "off"}, form="//form[@id='staff']")
    assert get_posted_forms(site) == [ACCOUNT | other_fields]
    assert [cookie["name"] for cookie in result.state["cookies"]] == ["sid"]


def test_two_step_scripted_login_stores_token(log_in, site):
    result = log_in(TWO_STEPS, success={"selector": "#hello"})
    assert get_posted_forms(site) == [ACCOUNT]
    assert result.state["origins"][0]["localStorage"] == [{"name": "token", "value": "abc"}]


def test_framed_form_without_button(log_in, site):
    log_in("<iframe src=/inner></iframe>")
    assert get_posted_forms(site) == [ACCOUNT]


@pytest.mark.parametrize(
    ("page", "login_options", "message"),
    [
        ("<input name=email>", {}, "no field `user`, `pass` is shown; the page has `email`"),
        (
            f"<form method=post action=/no>{INPUTS}</form>",
            {},
            "rejected the login.*says `Wrong password. Go back.`",
        ),
        (f"<form action=/in>{INPUTS}</form>", {"success": {"url": "/home"}}, "does not match `/home`"),
        (INPUTS, {"form": "form[["}, "selector"),
    ],
    ids=["other fields", "refused", "check", "bad selector"],
)
def test_login_error_names_the_cause(log_in, monkeypatch, page, login_options, message):
    monkeypatch.setattr(signing_in, "_SUCCESS_CHECK_TIMEOUT", 0)
    with pytest.raises(LoginError, match=message):
        log_in(page, **login_options)


def test_third_party_error_is_not_reported_as_the_cause(log_in, new_server, monkeypatch):
    monkeypatch.setattr(signing_in, "_SUCCESS_CHECK_TIMEOUT", 0)
    tracker = new_server("127.0.0.2").url("/pixel")
    with pytest.raises(LoginError, match=f"no field .* another site, which may not matter, .*{tracker}"):
        log_in(f"<img src={tracker}>")


def test_form_at_private_address_requires_allow_private(log_in, server):
    with pytest.raises(LoginError, match="--allow-private"):
        log_in("", url=server.add_response("/", INPUTS))
    assert server.requests == []


def test_fields_are_posted_to_url_without_form(log_in, site):
    result = log_in(None, url=site.url("/in"), post={"submit": 'Log "in"'})
    assert get_posted_forms(site) == [ACCOUNT | {"submit": 'Log "in"'}]
    assert "sid" in str(result)

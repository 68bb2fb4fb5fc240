"""End-to-end crawls of a site whose links under /write/ have side effects."""

from types import SimpleNamespace

import pytest

from tests.support.mock_server import make_link_page, make_page

ARTICLES = {
    "/help/how-to-delete-an-account": "How to delete an account",
    "/posts/7": "Cancel culture is over",
}
ACTION_LINKS = """
<a href=/write/confirm onclick="return confirm('Sure?')">Go</a> <a href=/write/label>Delete</a>
<a href=/write/method data-turbo-method=post>Go</a> <a href=/posts/7 data-method=delete>Delete</a>
<a href=/write/icon><svg><use href=#icon-trash /></svg></a> <a href=/write/fin>Déconnexion</a>
<a href="/write/nonce?id=7&_nonce=0a1b2c3d">Go</a> <a href=/redirect>Go</a> <a href=/other>Other</a>
<link rel=prefetch href=/write/label>
<script type=speculationrules>{"prefetch": [{"urls": ["/write/confirm"]}]}</script>
<img src=/small.png srcset="/small.png 1x, /write/7/delete 3x, /large.png 4x">
"""
ACTION_LINK_SCRIPT = """
const add = (parent, markup) => (parent.insertAdjacentHTML('beforeend', markup), parent.lastElementChild);
const link = add(document.body, '<a href=/write/listener>Go</a>');
link.addEventListener('click', (e) => confirm('?') || e.preventDefault());
add(document.body, '<a href=/write/delegated class=risky>Go</a>');
document.addEventListener('click', (e) => e.target.closest('.risky') && !confirm('?') && e.preventDefault());
add(document.body, '<p></p>').attachShadow({mode: 'open'}).innerHTML = '<a href=/write/shadow>Remove</a>';
"""


@pytest.fixture(scope="module", params=["always", "never"])
def site(request, cli, new_server, tmp_path_factory):
    server = new_server()
    articles = "".join(f"<a href={path}>{title}</a>" for path, title in ARTICLES.items())
    page = make_page(ACTION_LINKS + articles, ACTION_LINK_SCRIPT)
    server.add_response("/", page.encode("latin-1"), "text/html; charset=iso-8859-1")
    server.add_response("/other", make_link_page("/write/confirm", "/write/label", "/write/fin"))
    server.redirect("/redirect", "/write/label")
    server.redirect("/large.png", "/write/8/delete")
    for path in ARTICLES:
        server.add_response(path, make_page("An article"))
    cookies = tmp_path_factory.mktemp("login") / "cookies.txt"
    cookies.write_text("# Netscape HTTP Cookie File\n127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\ta1b2c3d4e5f60718\n")
    run = cli.crawl(server.url(), "--delay", "0", "--render", request.param, "--set", f"cookies={cookies}")
    return SimpleNamespace(server=server, run=run.expect(0))


def test_action_links_are_not_requested(site):
    assert [path for path in site.server.paths if path.startswith("/write/")] == []


def test_articles_are_crawled(site):
    assert {site.server.url(path) for path in ARTICLES} <= site.run.pages.keys()


def test_summary_and_why_give_the_cause_and_the_setting(site, cli):
    reason = "its link asks for confirmation (network.allow_writes)"
    assert reason in site.run.output
    assert reason in cli.run("why", site.run.directory, site.server.url("/write/confirm")).output

"""Routes, lazy code, search indexes and other devices, on one site that is crawled once."""

import json

import pytest

from tests.support.mock_server import JS, JSON, PIXEL, make_page

RENDER = """
const render = async (path) => {
  const { text } = await (await fetch(`/data${path}.json`)).json();
  document.querySelector('main').innerHTML = `${text} <a href="/from-payload">payload link</a>`;
};"""
# Loads the data and then changes the URL. It handles every link of the document.
DELEGATING_ROUTER = f"""{RENDER}
addEventListener('popstate', () => render(location.pathname));
document.addEventListener('click', async (event) => {{
  const link = event.target.closest('a');
  if (!link) return;
  event.preventDefault();
  await render(link.pathname);
  history.pushState(null, '', link.href);
}});"""
# Changes the URL first. It handles only its own link elements.
COMPONENT_ROUTER = f"""{RENDER}
addEventListener('popstate', () => render(location.pathname));
for (const link of document.querySelectorAll('a')) link.onclick = (event) => {{
  event.preventDefault();
  fetch('/listener-ran');
  history.pushState(null, '', link.href);
  render(link.pathname);
}};"""
DOCUMENT_ROUTER = """
addEventListener('popstate', () => {});
document.addEventListener('click', async (event) => {
  event.preventDefault();
  await fetch(event.target.href, { headers: { 'X-Router': '1' } });
  history.pushState(null, '', event.target.href);
});"""
DEVICE_SCRIPT = """
const width = innerWidth < 600 ? 'narrow' : 'wide';
const scheme = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
photo.src = `/photo-${width}-${devicePixelRatio}x-${scheme}.png`;
fetch('/view-count', { method: 'POST' });
menu.onclick = async () => (drawer.innerHTML = await (await fetch('/drawer')).text());"""
SEARCH_SCRIPT = """
box.addEventListener('focus', () => fetch('/index-on-focus.json'), { once: true });
box.addEventListener('input', () => [fetch('/index-on-input.json'), fetch(`/suggest?q=${box.value}`)]);"""
REFUSED_LINKS = (
    '<a href="/a/private">private</a><a href="/a/excluded">excluded</a>'
    '<a href="/a/item" data-method="delete">remove</a>'
)


def add_router_pages(server, directory, names, script, extra_links=""):
    server.add_response(f"/{directory}.js", script, JS)
    links = "".join(f'<a href="/{directory}/{name}">page {name}</a> ' for name in names)
    for name in names:
        body = (
            f"<nav>{links}{extra_links}</nav><main>rendered by the server</main>"
            f'<script src="/{directory}.js"></script>'
        )
        server.add_response(f"/{directory}/{name}", make_page(body))
        server.add_response(f"/data/{directory}/{name}.json", json.dumps({"text": "from the router"}), JSON)


@pytest.fixture(scope="module")
def server(new_server):
    server = new_server()
    server.add_response(
        "/robots.txt", "User-agent: *\nDisallow: /a/private\nDisallow: /assets/no-", "text/plain"
    )
    add_router_pages(server, "a", "1234", DELEGATING_ROUTER, REFUSED_LINKS)
    add_router_pages(server, "b", "12", COMPONENT_ROUTER)
    add_router_pages(server, "c", "12", DOCUMENT_ROUTER)
    head = (
        '<meta name="viewport" content="width=device-width">'
        "<style>@media (min-width: 600px) { #menu { display: none } }</style>"
    )
    body = '<img id="photo"><button id="menu" aria-expanded="false">Menu</button><div id="drawer"></div>'
    server.add_response("/device", make_page(body, DEVICE_SCRIPT, head))
    server.add_response("/view-count", "{}", JSON)
    server.add_response("/drawer", '<a href="/phone-only">opening hours</a>')
    server.add_response("/phone-only", make_page())
    server.add_response("/photo-wide-1x-light.png", PIXEL, "image/png")
    for name in "12":
        server.add_response(f"/search{name}", make_page('<input id="box" type="search">', SEARCH_SCRIPT))
    labelled_box = '<label for="term">Search the site</label><p><input id="term" class="wide">'
    server.add_response("/labelled", make_page(labelled_box, "term.oninput = () => fetch('/labelled.json')"))
    server.add_response("/lazy", make_page('<script type="module" src="/assets/main.js"></script>'))
    main = "window.later = () => [import('./first.js'), import('./no-robots.js')]"
    server.add_response("/assets/main.js", main, JS)
    server.add_response("/assets/first.js", "import './second.js'", JS)
    server.add_response("/assets/second.js", "export {}", JS)
    entries = ("a/1", "b/1", "c/1", "device", "search1", "search2", "labelled", "lazy")
    server.add_response("/", make_page("".join(f'<a href="/{entry}">link</a>' for entry in entries)))
    return server


@pytest.fixture(scope="module")
def run(cli, server):
    return cli.crawl(server.url(), "--delay", 0, "--exclude", "excluded").expect()


@pytest.mark.parametrize("target", ["a/2", "a/3", "a/4", "b/1", "b/2"])
def test_router_data_is_archived(run, server, target):
    assert b"from the router" in run.get_payload(server.url(f"/data/{target}.json"))


def test_router_data_is_not_requested_for_each_pair_of_pages(run, server):
    # Once as a target, and once more if the page itself followed a link and went back.
    assert max(len(server.get_requests(f"/data/a/{name}.json")) for name in "1234") <= 2


@pytest.mark.parametrize("name", ["private", "excluded", "item"])
def test_refused_link_is_not_followed_by_the_router(run, server, name):
    assert not [request for request in server.requests if f"/a/{name}" in request.path]


def test_route_changes_neither_text_nor_links(run, server):
    text = (run.directory / run.pages[server.url("/a/1")]["text"]).read_text()
    assert "rendered by the server" in text
    assert "from the router" not in text
    assert not server.get_requests("/from-payload")


@pytest.mark.parametrize("path", ["/a/1", "/c/1", "/c/2", "/device", "/view-count"])
def test_repeat_load_repeats_no_page_request_or_write(run, server, path):
    assert len(server.get_requests(path)) == 1


@pytest.mark.parametrize("variant", ["narrow-1x-light", "wide-2x-light", "narrow-2x-light", "wide-1x-dark"])
def test_image_for_another_device_is_requested(run, server, variant):
    assert server.get_requests(f"/photo-{variant}.png")


def test_link_behind_a_phone_menu_is_followed(run, server):
    assert run.pages[server.url("/phone-only")]["outcome"] == "complete"


def test_search_index_is_loaded_once_and_no_query_is_sent(run, server):
    assert len(server.get_requests("/index-on-focus.json")) == 1
    assert len(server.get_requests("/index-on-input.json")) == 1
    assert not server.get_requests("/suggest")


def test_search_box_is_recognized_by_its_label(run, server):
    assert server.get_requests("/labelled.json")


def test_lazy_imports_are_followed_as_robots_txt_allows(run, server):
    assert run.get_payload(server.url("/assets/second.js")) == b"export {}"
    assert not server.get_requests("/assets/no-robots.js")


def test_logged_in_crawl_routes_without_running_the_listeners_of_a_link(cli, new_server, tmp_path):
    server = new_server()
    add_router_pages(server, "b", "12", COMPONENT_ROUTER)
    cookie = {"name": "session", "value": "f3a9c1d7e5b24680", "domain": "127.0.0.1", "path": "/"}
    state = tmp_path / "state.json"
    state.write_text(json.dumps({"cookies": [cookie], "origins": []}))
    cli.crawl(server.url("/b/1"), "--delay", 0, "--set", f"storage_state={state}").expect()
    assert server.get_requests("/data/b/2.json")
    assert not server.get_requests("/listener-ran")

"""Finite choices: fields, menus, trees, forms and age gates, and the list of controls that were left."""

import json
from itertools import product

import pytest

from tests.browser.harness import decode_png, get_link_urls
from tests.support.mock_server import JSON, make_page, make_token

PRELUDE = """const $ = (selector) => document.querySelector(selector),
  get = (query) => fetch('data?' + query).then((response) => response.text());"""
OVERLAY = "<div role=dialog style='position:fixed;inset:0;background:#fff'>"


@pytest.fixture
def visit(harness, site):
    """Visits a new page, and returns its rendering and the queries of its requests for `data`."""

    def visit_page(body, script="", *, logged_in=False, **values):
        root = f"/{make_token()}/"
        site.add_response(f"{root}data", "{}", JSON)
        if logged_in:
            values["credentials"] = [{"host": "127.0.0.1", "username": "reader", "password": "not-a-secret"}]
        rendering = harness.visit(site.add_response(root, make_page(body, PRELUDE + script)), **values)
        assert rendering.losses == []
        return rendering, {request.target.partition("?")[2] for request in site.get_requests(f"{root}data")}

    return visit_page


def make_select(attributes, values):
    return f"<select {attributes}>{''.join(f'<option>{value}' for value in values)}</select>"


DASHBOARD = (
    make_select("id=region", "abc")
    + "<input type=radio name=unit value=m checked><input type=radio name=unit value=t>"
    + "<input type=checkbox id=box><p><button>2026</button><button>2022</button></p>",
    """let year = 2026;
    const load = () => get([region.value, $(':checked[name]').value, +box.checked, year].join('-'));
    onchange = load;
    for (const button of document.querySelectorAll('button'))
      button.onclick = () => { year = button.textContent; load() };
    load();""",
)


def test_fields_and_buttons_are_combined(visit):
    rendering, queries = visit(*DASHBOARD)
    assert queries == {"-".join(state) for state in product("abc", "mt", "01", ("2026", "2022"))}
    assert rendering.unexplored == []


def test_single_values_come_before_the_combination_budget(visit):
    rendering, queries = visit(*DASHBOARD, page={"max_combinations": 0})
    assert queries == {"a-m-0-2026", "b-m-0-2026", "c-m-0-2026", "a-t-0-2026", "a-m-1-2026", "a-m-0-2022"}
    assert ("budget", "region") in rendering.unexplored


def test_long_select_and_dependent_select(visit):
    script = """country.onchange = () =>
      (city.innerHTML = `<option>-<option>${country.value}1<option>${country.value}2`);
    city.onchange = () => get(city.value);
    year.onchange = () => get(year.value);"""
    body = make_select("id=country", "-xy") + make_select("id=city", "-") + make_select("id=year", range(20))
    _, queries = visit(body, script)
    assert queries >= {"x1", "x2", "y1", "y2", *map(str, range(1, 20))}


def test_select_with_an_apply_button(visit):
    _, queries = visit(f"<p>{make_select('id=kind', 'abc')}<button onclick=get(kind.value)>Go</button></p>")
    assert queries == set("abc")


@pytest.mark.parametrize("role", ["option", "menuitem", "none"])
def test_menu_is_reopened_and_combined_with_its_pager(visit, role):
    body = """<button id=trigger>a</button>
    <nav class=pager><button id=back>Previous</button><button id=next>Next</button></nav>"""
    script = f"""let kind = 'a', page = 1;
    const load = () => {{ get(kind + page); back.disabled = page == 1; next.disabled = page == 3 }};
    next.onclick = () => load(page++);
    back.onclick = () => load(page--);
    trigger.onclick = () => {{
      $('ul')?.remove();
      document.body.insertAdjacentHTML('beforeend', '<ul style=position:fixed><li>a<li>b<li>c</ul>');
      for (const item of $('ul').children) {{
        item.role = '{role}';
        item.onclick = () => {{ kind = trigger.textContent = item.textContent; $('ul').remove(); load() }};
      }}
    }};
    load();"""
    _, queries = visit(body, script)
    assert queries == {f"{kind}{page}" for kind in "abc" for page in (1, 2, 3)}


def test_text_input_that_opens_a_listbox(visit):
    options = "".join(f"<li role=option>{value}" for value in "abc")
    body = f"<input id=trigger readonly aria-haspopup=listbox><ul id=list role=listbox hidden>{options}</ul>"
    script = """trigger.onclick = () => (list.hidden = !list.hidden);
    for (const item of list.children)
      item.onclick = () => { get(trigger.value = item.textContent); list.hidden = true };"""
    assert visit(body, script)[1] == set("abc")


def test_nested_tree_is_expanded(visit):
    script = """function addChildren(parent, path) {
      const list = parent.appendChild(document.createElement('ul'));
      for (const name of [path + 'a', path + 'b']) {
        const item = list.appendChild(Object.assign(document.createElement('li'), { role: 'treeitem' }));
        const row = item.appendChild(Object.assign(document.createElement('div'), { textContent: name }));
        if (name.length < 3) item.ariaExpanded = false;
        list.addEventListener('click', ({ target }) => {
          if (target != row) return;
          get(name);
          if (item.ariaExpanded == 'false') { item.ariaExpanded = true; addChildren(item, name) }
        });
      }
    }
    addChildren(document.body, '');"""
    _, queries = visit("", script)
    assert queries == {"".join(path) for depth in (1, 2, 3) for path in product("ab", repeat=depth)}


def test_hover_cards_open_and_prefetching_links_are_probed_once(visit):
    links = "".join(
        f"<a class=card href=/c{n}>card{n}</a> <a class=plain href=/p{n}>plain{n}</a>" for n in range(3)
    )
    script = """for (const link of document.links) link.onmouseenter = () => {
      get(link.text);
      if (link.matches('.card')) document.body.insertAdjacentHTML('beforeend', '<p>Biography</p>');
    };"""
    _, queries = visit(f"<p>{links}</p>", script)
    assert queries == {"card0", "card1", "card2", "plain0"}


def test_finite_get_form_yields_links(visit, site):
    fields = make_select("name=volume", "ab") + "<input type=checkbox name=all>"
    fields += "<button name=go value=1>Show</button>"
    other_forms = f"""<form action=/search><input name=q>{make_select("name=in", "ab")}
    <button>Find</button></form>
    <form action=/post method=post>{make_select("name=size", "ab")}<button>Send</button></form>"""
    rendering, _ = visit(f"<form action=/view>{fields}</form>{other_forms}")
    assert set(get_link_urls(rendering)) == {
        site.url(f"/view?volume={volume}{flag}&go=1") for volume in "ab" for flag in ("", "&all=on")
    }
    assert ("free_text", "q") in rendering.unexplored


def test_form_that_a_script_handles_yields_requests(visit):
    form = f"""<form onsubmit='get(kind.value); return false'>{make_select("name=kind", "abc")}
    <button>Show</button></form>"""
    rendering, queries = visit(form)
    assert (queries, rendering.links) == (set("abc"), [])


def test_logged_in_crawl_changes_only_filters(visit):
    body = f"""<p>{make_select("name=sort", "ab")}</p><p>{make_select("name=language", "cd")}</p>
    <p class=settings>{make_select("name=sort_order", "ef")}</p>
    <p><input type=checkbox name=public value=g></p>
    <form action=data>{make_select("name=plan", "hi")}<button>OK</button></form>
    <p><button onclick="get('theme')">Toggle theme</button></p>"""
    rendering, queries = visit(body, "onchange = ({ target }) => get(target.value)", logged_in=True)
    assert (queries, rendering.links) == (set("ab"), [])
    assert {label for reason, label in rendering.unexplored if reason == "logged_in"} == {
        "language", "sort_order", "public", "plan", "Toggle theme",
    }  # fmt: skip


def test_fields_that_name_an_action_are_not_changed(visit):
    body = f"""<p>{make_select("name=bulk", ["Choose", "Delete"])}</p>
    <p class=poll><input type=checkbox name=a></p>
    <p><label><input type=checkbox>Subscribe</label></p>"""
    rendering, queries = visit(body, "onchange = () => get('changed')")
    assert queries == set()
    assert rendering.unexplored == [("unsafe", "bulk"), ("unsafe", "a"), ("unsafe", "Subscribe")]


def test_blocked_write_is_not_a_find(visit):
    script = """let count = 0;
    save.onclick = () => fetch('draft', { method: 'POST', body: `n=${document.title = ++count}` });"""
    rendering, _ = visit("<button id=save>Store</button>", script)
    assert rendering.unexplored == [("blocked_write", "Store")]
    assert not any("max_batches" in note for note in rendering.notes)


def test_age_gate_is_answered_before_the_text_is_read(visit):
    gate = f"""{OVERLAY}Are you 18 years or older?<button onclick="get('no')">No, I am under 18</button>
    <button onclick="get('yes'); this.parentNode.replaceWith('Our wines')">Yes</button></div>"""
    rendering, queries = visit(gate)
    assert queries == {"yes"}
    assert "Our wines" in rendering.dom
    assert "Are you 18" not in rendering.text


def test_full_page_screenshot_covers_an_inner_container(visit):
    body = """<style>h1 { display: none } body { margin: 0 }</style>
    <div style='position:fixed;inset:0;display:flex'>
    <nav style=width:200px></nav><main style='overflow:auto;flex:1'>
    <div style=height:2900px></div><div style='height:100px;background:#00f'></div></main></div>"""
    rendering, _ = visit(body, screenshot="full")
    image = decode_png(rendering.full_page)
    assert image.height == 3000
    assert image.getpixel((600, 2950)) == (0, 0, 255)


def test_summary_and_report_count_unexplored_controls(cli, site):
    url = site.add_response(
        "/contact", make_page("<input placeholder=Town value=private><textarea></textarea>")
    )
    run = cli.crawl(url, "--json")
    assert run.pages[url]["unexplored"] == [{"code": "free_text", "count": 2, "labels": ["Town"]}]
    assert json.loads(run.stdout)["unexplored"] == {"free_text": 2}
    assert "2 controls: takes free text" in (run.directory / "reports/index.html").read_text()

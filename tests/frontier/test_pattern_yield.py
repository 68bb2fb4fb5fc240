"""Patterns without new content are cut, and patterns with content never are."""

import calendar
import datetime
import random
import re
import shlex
from itertools import count

import pytest
from ruamel.yaml import YAML

from browsercrawl.frontier.database import make_sqlite_url
from tests.frontier.harness import FrontierHarness
from tests.frontier.simulated_site import ORIGIN, crawl_html, make_links, make_prose, parse_query

SEED = f"{ORIGIN}/"
TODAY = datetime.date(2027, 1, 15)
GERMAN_MONTHS = [
    "Januar",
    "Februar",
    "März",
    "April",
    "Mai",
    "Juni",
    "Juli",
    "August",
    "September",
    "Oktober",
    "November",
    "Dezember",
]
FACETS = {
    name: [f"{name}{letter}" for letter in "abc"] for name in ("colour", "size", "brand", "stock", "age")
}
generator = random.Random(1)


def make_token():
    return f"a1{generator.getrandbits(96):024x}"


def get_number(target):
    return int(re.findall(r"-?\d+", target)[-1])


def count_matches(targets, pattern):
    return sum(bool(re.search(pattern, target)) for target in targets)


@pytest.fixture
def crawl(tmp_path, clock):
    """Crawls to the end on SQLite. The home page links to `entries`."""

    def crawl_site(entries, get_body, **values):
        with FrontierHarness(make_sqlite_url(tmp_path / "state.db"), clock, [SEED], values) as frontier:
            targets = crawl_html(
                [frontier], lambda target: make_links(entries) if target == "/" else get_body(target)
            )
            assert frontier.finished, targets[-5:]
            return targets

    return crawl_site


def get_month_grid(target):
    year, month = map(int, re.findall(r"\d+", target))
    others = [divmod(year * 12 + month - 1 + step, 12) for step in (-12, -1, 1, 12)]
    cells = "".join(f"<td>{day}" for day in range(1, calendar.monthrange(year, month)[1] + 1))
    links = make_links(f"/termine/{other_year}/{index + 1:02}/" for other_year, index in others)
    return f"<h1>{GERMAN_MONTHS[month - 1]} {year}</h1><table><tr>{cells}</table>{links}"


def get_day_with_nonce(target):
    day = datetime.date.fromisoformat(target[-10:])
    links = make_links(f"/day/{day + datetime.timedelta(step)}" for step in (-1, 1))
    return f"<h1>{day:%A %d %B %Y}</h1>{links}<p>Request {make_token()} took {generator.random():.4f} s</p>"


def get_week_by_offset(target):
    offset = get_number(target)
    links = make_links(f"/rota?offset={offset + step}" for step in (-1, 1))
    return f"<h1>Week of {TODAY + datetime.timedelta(weeks=offset):%d %B %Y}</h1>{links}"


def get_day_by_timestamp(target):
    timestamp = get_number(target)
    return f"<p>Nothing at {timestamp}</p>" + make_links(
        f"/on?t={timestamp + step}" for step in (-86400, 86400)
    )


def get_month_with_days(target):
    year, month, *day = map(int, re.findall(r"\d+", target))
    if day:
        return f"<h1>{day[0]}.{month}.{year}</h1><p>No events.</p>"
    others = [divmod(year * 12 + month - 1 + step, 12) for step in (-1, 1)]
    days = make_links(f"/cal/{year}/{month}/{day}" for day in range(1, 29))
    return f"<h1>{month}/{year}</h1>{days}" + make_links(f"/cal/{year}/{index + 1}" for year, index in others)


def get_counter(target):
    number = get_number(target)
    return f"<p>Page {number}: no results.</p>" + make_links([f"/n/{number + 1}", f"/login?next=/n/{number}"])


def get_alternating_counter(target):
    return "Step" + make_links([f"/{'ping' if 'pong' in target else 'pong'}/{get_number(target) + 1}"])


def list_products(target):
    numbers = random.Random(target).sample(range(12), 4)
    return f"<p>{len(target) % 7} results</p>" + "".join(
        make_links([f"/product/{number}"], make_prose(number, 2)) for number in numbers
    )


def get_query_facets(target):
    if target.startswith("/product"):
        return make_prose(target)
    separator = "&" if "?" in target else "?"
    pairs = [f"{name}={value}" for name, values in FACETS.items() if name not in target for value in values]
    return list_products(target) + make_links(target + separator + pair for pair in pairs)


def get_path_facets(target):
    if target.startswith("/product"):
        return make_prose(target)
    values = [value for name, values in FACETS.items() if name not in target for value in values]
    return list_products(target) + make_links(f"{target}/{value}" for value in values)


@pytest.mark.parametrize(
    ("entry", "get_body", "max_pages"),
    [
        ("/termine/2027/01/", get_month_grid, 110),
        (f"/day/{TODAY}", get_day_with_nonce, 100),
        ("/rota?offset=0", get_week_by_offset, 100),
        ("/on?t=1800000000", get_day_by_timestamp, 100),
        ("/cal/2027/1", get_month_with_days, 220),
        ("/n/1", get_counter, 140),
        ("/ping/1", get_alternating_counter, 200),
        ("/shop", get_query_facets, 150),
        ("/shop", get_path_facets, 150),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_url_space_without_content_is_cut(crawl, entry, get_body, max_pages):
    assert len(crawl([entry], get_body)) <= max_pages


@pytest.mark.parametrize(
    "template", ["/{token}/doc/{index}", "/doc/{index}?s={token}", "/doc/{index};k={token}"]
)
def test_session_id_is_cut_and_every_page_is_fetched(crawl, template):
    def get_body(target):
        index, token = int(re.search(r"doc/(\d+)", target)[1]), make_token()
        indexes = {0, 1, 2, min(index + 1, 29)}
        links = make_links(template.format(token=token, index=other) for other in indexes)
        return f"<p>{make_prose(index)}</p><p>Your session: {token}</p>{links}"

    targets = crawl([template.format(token=make_token(), index=0)], get_body)
    assert {int(re.search(r"doc/(\d+)", target)[1]) for target in targets[1:]} == set(range(30))
    assert len(targets) <= 90


@pytest.mark.parametrize(
    "template",
    ["/post/{0}/print", "/print/{0}", "/post/{0}?view=print", "/post/{0}?replytocom=7{0}", "/reply?to={0}"],
)
def test_views_of_a_page_are_cut(crawl, template):
    posts = [f"/post/{index}" for index in range(80)]

    def get_body(target):
        index = int(re.search(r"\d+", target)[0])
        return f"<p>{make_prose(index)}</p>" + (
            make_links([template.format(index)]) if target in posts else "Close"
        )

    targets = crawl(posts, get_body)
    assert set(posts) <= set(targets)
    assert len(targets) <= len(posts) + 30


def test_sort_orders_are_cut_and_every_item_is_fetched(crawl):
    def get_body(target):
        if target.startswith("/item"):
            return make_prose(target)
        query = parse_query(target)
        order, page = query.get("sort", ""), int(query.get("page", 0))
        items = random.Random(order).sample(range(100), 100)[5 * page : 5 * page + 5]
        orders = [f"/list?sort={name}{direction}&page=0" for name in FACETS for direction in ("up", "down")]
        next_page = f"/list?{f'sort={order}&' * bool(order)}page={min(page + 1, 19)}"
        return make_links([*(f"/item/{item}" for item in items), *orders, next_page])

    targets = crawl(["/list"], get_body)
    assert count_matches(targets, "^/item") == 100
    assert count_matches(targets, "^/list") <= 160  # of 221


@pytest.mark.parametrize("template", ["/record/{}", "/catalogue?id={}", "/catalogue?page=0&id={}"])
@pytest.mark.parametrize("text", ["Record {}", "A record"])
def test_catalogue_of_similar_records_is_never_cut(crawl, template, text):
    def get_body(target):
        number = get_number(target)
        if "page" in target and "id" not in target:
            records = map(template.format, range(10 * number, 10 * number + 10))
            return make_links([*records, f"/catalogue?page={min(number + 1, 11)}"])
        return text.format(number)

    targets = crawl(["/catalogue?page=0"], get_body)
    assert {template.format(number) for number in range(120)} <= set(targets)


@pytest.mark.parametrize(
    "text", ["<img src='/photos/{0}.jpg'>", "<p>Station {0}: {1} mm</p>", "<p>Chapter a1{1:014x}</p>"]
)
def test_chain_with_little_text_is_never_cut(crawl, text):
    def get_body(target):
        number = get_number(target)
        return text.format(number, 5000 + 7 * number) + make_links([f"/view/{min(number + 1, 119)}"])

    assert "/view/119" in crawl(["/view/0"], get_body)


@pytest.mark.parametrize("is_inline", [False, True])
def test_sparse_calendar_is_never_cut(crawl, is_inline):
    event_days = {TODAY - datetime.timedelta(offset) for offset in (3, 10, 40)}

    def get_body(target):
        if target.startswith("/event"):
            return make_prose(target)
        day = datetime.date.fromisoformat(target[-10:])
        event = f"<p>Event {make_token()}</p>" if is_inline else make_links([f"/event/{day.toordinal()}"])
        steps = (-1, 1) if min(event_days) < day < TODAY + datetime.timedelta(50) else ()
        links = make_links(f"/day/{day + datetime.timedelta(step)}" for step in steps)
        return f"<h1>{day}</h1>{event if day in event_days else ''}{links}"

    targets = crawl([f"/day/{TODAY}"], get_body, traps={"unproductive_pages": 20})
    assert {f"/day/{day}" for day in event_days} <= set(targets)


@pytest.mark.parametrize("are_posts_known", [False, True])
def test_long_archive_is_followed_to_its_end(crawl, are_posts_known):
    posts = [f"/post/{index}" for index in range(120)]

    def get_body(target):
        number = get_number(target)
        return (
            make_prose(number)
            if target in posts
            else make_links([posts[number], f"/page/{min(number + 1, 119)}"])
        )

    targets = crawl(["/page/0", *posts * are_posts_known], get_body)
    assert {*posts, "/page/119"} <= set(targets)


def test_hop_limit_still_applies(crawl):
    targets = crawl(
        ["/p/1"],
        lambda target: make_prose(target) + make_links([f"/p/{get_number(target) + 1}"]),
        max_hops=25,
    )
    assert targets[-1] == "/p/25"


def test_audit_that_finds_content_restores_the_pattern(crawl):
    posts = [f"/post/{index}" for index in range(60)]

    def get_body(target):
        number = get_number(target)
        if target in posts:
            return f"<p>{make_prose(number)}</p>" + make_links([f"{target}/notes"])
        return f"<p>{make_prose(number)}</p>" + (make_prose(target) if number >= 30 else "")

    assert {f"{post}/notes" for post in posts} <= set(crawl(posts, get_body))


def test_workers_share_evidence_across_a_resume_and_a_cut_can_be_undone(open_frontier):
    posts = [f"/post/{index}" for index in range(40)]

    def get_body(target):
        if target == "/":
            return make_links(posts)
        return f"<p>{make_prose(get_number(target))}</p>" + make_links([f"/post/{get_number(target)}/print"])

    crawl_html([open_frontier(SEED)], get_body, max_pages=50)
    workers = [open_frontier(SEED, worker=name) for name in "abc"]
    crawl_html(workers, get_body)
    (cut,) = workers[0].list_cut_patterns()
    assert (cut.pattern, cut.fetched, cut.skipped) == (f"{ORIGIN}/post/*/print", 22, 18)
    assert workers[0].get_history(cut.example).reason == cut.reason

    patterns = YAML(typ="safe").load(shlex.split(cut.option)[1].removeprefix("traps.keep_patterns="))
    resumed = open_frontier(SEED, traps={"keep_patterns": patterns})
    assert len(crawl_html([resumed], get_body)) == cut.skipped
    assert resumed.list_cut_patterns() == []


def test_unproductive_pattern_goes_behind_deeper_content(crawl):
    serial = count()

    def get_body(target):
        if target.startswith("/story"):
            return make_prose(target) + make_links([f"/story/{min(get_number(target) + 1, 29)}"])
        return make_links(f"/maze/{next(serial)}" for _ in range(5))

    assert crawl(["/maze/-1", "/story/0"], get_body).index("/story/29") < 50


@pytest.mark.parametrize(
    ("generator_name", "traps", "is_fetched"),
    [
        ("MediaWiki 1.43", {}, False),
        ("Other", {}, True),
        ("MediaWiki 1.43", {"software_exclusions": False}, True),
        ("MediaWiki 1.43", {"keep_patterns": ["MediaWiki edit and history pages"]}, True),
    ],
)
def test_software_exclusions_apply_once_it_is_recognized(crawl, generator_name, traps, is_fetched):
    edit_link = "/index.php?title=A&action=history"
    body = f"<meta name=generator content='{generator_name}'>" + make_links([edit_link, "/wiki/B"])
    targets = crawl(["/wiki/A"], lambda _: body, traps=traps)
    assert "/wiki/B" in targets
    assert (edit_link in targets) == is_fetched

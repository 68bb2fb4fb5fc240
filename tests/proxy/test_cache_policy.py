from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.proxy.cache_policy import MAX_HEURISTIC_LIFETIME, compute_freshness

NOW = 1_700_000_000
CSS = {"Content-Type": "text/css"}


def format_date(offset):
    return formatdate(NOW + offset, usegmt=True)


@pytest.mark.parametrize(
    ("headers", "lifetime", "age"),
    [
        ({"Cache-Control": 'MAX-AGE="60", max-age=900', "Expires": format_date(5)}, 60, 2),
        ({"Cache-Control": 'extension="a, max-age=60"'}, 0, 2),
        ({"Cache-Control": "max-age=-1"}, 0, 2),
        ({"Cache-Control": "max-age=60", "Age": "30"}, 60, 32),
        ({"Cache-Control": "s-maxage=60"}, 0, 2),
        ({"Date": format_date(-50), "Expires": format_date(10)}, 60, 50),
        (CSS | {"Last-Modified": format_date(-100)}, 10, 2),
        (CSS | {"Last-Modified": format_date(-(10**8))}, MAX_HEURISTIC_LIFETIME, 2),
        (CSS | {"Last-Modified": format_date(100)}, 0, 2),
        (CSS | {"Last-Modified": format_date(-100), "Expires": ""}, 0, 2),
        ({"Content-Type": "application/x-mpegurl", "Last-Modified": format_date(-100)}, 0, 2),
    ],
)
def test_lifetime_and_age_of_a_response_that_took_two_seconds(headers, lifetime, age):
    freshness = compute_freshness(200, list(headers.items()), NOW - 2, NOW)
    assert (freshness.lifetime, freshness.get_age(NOW)) == (lifetime, age)
    assert freshness.satisfies([], NOW) == (age < lifetime)
    assert not freshness.satisfies([], NOW + lifetime - age)


VALUES = st.text() | st.from_regex(r'((max-age|s-maxage)="?)?-?\d{0,40}') | st.just(format_date(0))


@given(st.lists(st.tuples(st.sampled_from(["Cache-Control", "Age", "Date", "Expires"]), VALUES)))
def test_malformed_headers_give_a_valid_freshness(headers):
    freshness = compute_freshness(200, headers, NOW, NOW)
    assert min(freshness.lifetime, freshness.initial_age) >= 0

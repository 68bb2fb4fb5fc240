from datetime import UTC, datetime

import pytest

from browsercrawl.policy.politeness import get_start_delay, parse_retry_after
from browsercrawl.settings.model import Settings


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("1.5", 1.5),
        ("7, 7", 7),
        ("Sat, 02 Jan 2027 12:01:00 GMT", 60),
        ("Saturday, 02-Jan-27 12:01:00 GMT", 60),
        ("Sat Jan  2 12:01:00 2027", 60),
        ("Fri, 01 Jan 2027 12:00:00 GMT", 0),
        ("9" * 5000, 365 * 86_400),
        ("Sat, 99 Jan 2027 12:01:00 GMT", None),
        ("-5", None),
        ("nan", None),
        ("", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after(value, seconds):
    assert parse_retry_after(value, datetime(2027, 1, 2, 12, tzinfo=UTC)) == seconds


@pytest.mark.parametrize(
    ("values", "crawl_delay", "expected"),
    [
        ({}, None, 0.25),
        ({}, 7, 7),
        ({}, 86_400, 300),
        ({"robots": "ignore"}, 86_400, 0.25),
        ({"pace": {"pages_per_minute": 6}}, 7, 10),
        ({"delay": 0, "pace": {"max_crawl_delay": 0}}, 7, 0),
    ],
)
def test_start_delay_is_the_longest_that_applies(values, crawl_delay, expected):
    assert get_start_delay(Settings(**values), crawl_delay) == expected

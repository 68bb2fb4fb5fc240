import pytest

from browsercrawl.crawl.identity import make_warcinfo
from browsercrawl.settings.loading import load_settings


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"overrides": {"a.test": {"delay": 1}}}, "enforced"),
        ({"overrides": {"a.test": {"insecure": True}}}, "enforced, but failures accepted for a.test"),
        (
            {"insecure": True, "overrides": {"a.test": {"insecure": False}}},
            "failures accepted, but enforced for a.test",
        ),
    ],
)
def test_warcinfo_describes_certificate_checks(values, expected):
    assert make_warcinfo(load_settings(values=values), "agent", None)["certificate-check"] == expected

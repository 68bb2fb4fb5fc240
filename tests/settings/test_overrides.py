import pytest

from browsercrawl.errors import UsageError
from browsercrawl.settings.loading import load_settings
from browsercrawl.settings.overrides import PER_DOMAIN_SETTINGS
from browsercrawl.settings.schema import iterate_settings

JOB = {
    "exclude": ["everywhere"],
    "page": {"height": 700},
    "overrides": {
        "news.a.org": {"delay": "9s", "exclude": ["here"]},
        "*.A.org": {"delay": 5, "page": {"width": 500}},
        "127.0.0.2": {"render": "never"},
    },
}


def test_subdomains_inherit_and_the_most_specific_wins():
    settings = load_settings(values=JOB)
    news = settings.for_url("https://live.news.a.org:8443/x")
    assert (news.delay, news.page.width, news.page.height) == (9, 500, 700)
    assert set(news.exclude) == {"here", "everywhere"}
    assert settings.for_url("http://a.org./").delay == 5
    assert settings.for_url("http://127.0.0.2:81/").render == "never"
    assert settings.for_url("http://banana.org/").delay == settings.delay


def test_hosts_with_the_same_overrides_share_one_object():
    settings = load_settings(values=JOB)
    assert settings.for_url("http://x.a.org/") is settings.for_url("https://y.a.org/")


def test_model_copy_resets_the_override_cache():
    settings = load_settings(values=JOB)
    assert settings.for_url("http://a.org/").per_host == 2
    assert settings.model_copy(update={"per_host": 6}).for_url("http://a.org/").per_host == 6


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ({"a.org": {"workers": 1}}, "`workers` cannot differ by domain"),
        ({"a.org": {"limits": {"bytes": 1}}}, "`limits.bytes` cannot differ by domain"),
        ({"a.org": {"delay": "soon"}}, r"overrides\.a\.org\.delay: `soon` is not a duration"),
        ({"a.org/news": {"delay": 1}}, "not a host name"),
    ],
)
def test_invalid_override_error_names_the_setting(override, expected):
    with pytest.raises(UsageError, match=expected):
        load_settings(values={"overrides": override})


def test_every_per_domain_pattern_names_a_setting():
    names = [name for name, _ in iterate_settings()]
    assert all(any(name.startswith(pattern.rstrip("*")) for name in names) for pattern in PER_DOMAIN_SETTINGS)

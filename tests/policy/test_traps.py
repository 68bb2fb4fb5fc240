import pytest

from browsercrawl.policy.discovery_path import DiscoveryPath
from browsercrawl.policy.traps import detect_trap
from browsercrawl.settings.scope import TrapSettings


def get_trap_reason(path, via="/"):
    return detect_trap(
        DiscoveryPath(f"http://a.test{path}", f"http://a.test{via}", "L"), TrapSettings(), current_year=2027
    )


@pytest.mark.parametrize(
    ("path", "via", "setting"),
    [
        ("/x/loop/loop/loop/loop/", "/", "repetitions"),
        ("/" + "a.test/news/" * 4 + "page", "/", "repetitions"),
        ("/a/b/a/a/b/b/a/b/b/", "/", "repetitions"),
        ("/#/a/a/a/a/", "/", "repetitions"),
        ("/?x=1" + "&sort=up" * 4, "/", "repetitions"),
        ("/login?next=%252525252F", "/", "repetitions"),
        ("/" + "1/" * 32, "/", "path_depth"),
        ("/" + "a" * 9000, "/", "url_length"),
        ("/cal?month=1&year=2033", "/cal?month=12&year=2032", "years_ahead"),
        ("/whats-on/2033-01-01/", "/whats-on/2032-12-31/", "years_ahead"),
        ("/calendar/2033/1", "/calendar/2032/12", "years_ahead"),
    ],
    ids=lambda value: value[:30],
)
def test_trap_reason_names_setting(path, via, setting):
    assert get_trap_reason(path, via).endswith(f"(traps.{setting})")


@pytest.mark.parametrize(
    ("path", "via"),
    [
        ("/lib/lib/tree/main/lib/lib/x.py", "/"),
        ("/tiles/0/0/0/0/0/1.png", "/"),
        ("/item?id=2099", "/item?id=2098"),
        ("/thread/2050/11", "/thread/2050/10"),
        ("/archive/1851-09-18", "/archive/1851-09-19"),
        ("/cal?year=2032", "/cal?year=2031"),
        ("/eclipse/2045-08-12", "/eclipses"),
        ("/?tag=a&tag=b&tag=c&tag=d&tag=e", "/"),
    ],
)
def test_ordinary_urls_are_not_traps(path, via):
    assert get_trap_reason(path, via) is None

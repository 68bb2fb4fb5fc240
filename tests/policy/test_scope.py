import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.model import Candidate, Verdict
from browsercrawl.policy.scope import Scope
from browsercrawl.policy.surt import PrefixSet
from browsercrawl.settings.model import Settings

SEED = "https://www.example.co.uk/docs/index.html"
DOCS = "https://www.example.co.uk/docs/"


def make_scope(**values):
    return Scope(Settings.model_validate({"seeds": [{"url": SEED}], **values}))


def check_url(url, hop_path="L", **values):
    return make_scope(**values).check_candidate(Candidate(url, SEED, hop_path))


@pytest.mark.parametrize(
    ("url", "narrowest"),
    [
        (DOCS + "a/b", "prefix"),
        ("http://example.co.uk/docs/a", "prefix"),
        ("https://www.example.co.uk/Docs/a", "host"),
        ("https://www.example.co.uk/docs2/", "host"),
        ("https://www.example.co.uk:8443/docs/", "domain"),
        ("https://shop.example.co.uk/", "domain"),
        ("https://example2.co.uk/docs/", "any"),
        ("https://www.example.co.uk.evil.test/docs/", "any"),
    ],
)
def test_scope_types_are_nested(url, narrowest):
    scope_types = ["prefix", "host", "domain", "any"]
    assert [name for name in scope_types if check_url(url, scope=name).allowed] == scope_types[
        scope_types.index(narrowest) :
    ]


def test_include_narrows_and_exclude_wins():
    values = {"include": ["guide"], "exclude": ["draft"]}
    assert check_url(DOCS + "guide", **values).allowed
    assert check_url(SEED, "", **values).allowed
    assert check_url(DOCS + "other", **values) == Verdict(False, "it matches no pattern of include")
    assert check_url("http://other.test/guide", **values) == Verdict(False, "outside the scope")
    assert check_url(DOCS + "guide/draft", "R", **values) == Verdict(
        False, "it matches the exclude pattern draft"
    )


def test_redirects_cost_no_hops_and_may_leave_the_scope():
    assert check_url("http://other.test/", "LRLR", max_hops=2).allowed
    assert not check_url(DOCS, "LLL", max_hops=2).allowed
    assert check_url(DOCS, "L" * 500).allowed


@pytest.mark.parametrize(
    ("condition", "matching", "other"),
    [
        ({"surt": "http://(test,a,"}, "https://b.a.test/", "http://ab.test/"),
        ({"surt": "https://(test,a,)/News"}, "http://a.test/news/1", "http://www.a.test/news/1"),
        ({"surt": "a.test"}, "http://b.a.test:81/", "http://ab.test/"),
        ({"surt": "a.test/wiki/A_(b)"}, "https://a.test/wiki/A_(b)/c", "http://a.test/wiki/"),
        ({"surt": "10.0.0.1"}, "http://10.0.0.1:81/", "http://10.0.0.12/"),
        ({"host": ["A.test"]}, "http://a.test:81/", "http://b.a.test/"),
        ({"domain": "bücher.test"}, "http://b.xn--bcher-kva.test/", "http://bucher.test/"),
        ({"regex": r"\.pdf$"}, "http://a.test/a.pdf", "http://a.test/a.pdf.html"),
        ({"path_depth_over": 2}, "http://a.test/a/b/", "http://a.test/a/b"),
        ({"repetitions_over": 2}, "http://a.test/a/b/a/b/a/b/x", "http://a.test/a/a/a"),
        ({"in_seed_scope": True}, DOCS, "http://a.test/"),
        ({"host": "a.test", "regex": "x"}, "http://a.test/x", "http://a.test/y"),
        ({"any": [{"host": "a.test"}, {"host": "b.test"}]}, "http://b.test/", "http://c.test/"),
        ({"all": [{"host": "a.test"}, {"not": {"regex": "y"}}]}, "http://a.test/x", "http://a.test/y"),
    ],
)
def test_conditions_on_the_url(condition, matching, other):
    rules = [{"reject": {}}, {"accept": condition}]
    assert [check_url(url, rules=rules).allowed for url in (matching, other)] == [True, False]


def test_conditions_on_discovery_path():
    for condition, allowed_path, rejected_path in [
        ({"hops_over": 1}, "LR", "LL"),
        ({"hop_path": "R$"}, "RL", "LR"),
    ]:
        assert check_url(DOCS, allowed_path, rules=[{"reject": condition}]).allowed
        assert not check_url(DOCS, rejected_path, rules=[{"reject": condition}]).allowed
    assert check_url("http://a.test/", rules=[{"accept": {"via": {"in_seed_scope": True}}}]).allowed


def test_last_matching_rule_wins_within_limits():
    rules = [
        {"accept": {"host": "a.test"}},
        {"reject": {"regex": "/x"}},
        {"accept": {"regex": "/xy"}, "name": "keep"},
    ]
    assert check_url("http://a.test/x", rules=rules) == Verdict(False, 'rule 2 rejects it: {"regex": ["/x"]}')
    assert check_url("http://a.test/xy", rules=rules) == Verdict(True, "rule 3 accepts it: keep")
    assert not check_url("http://a.test/xy", "LL", rules=rules, max_hops=1).allowed


def test_plus_and_minus_prefixes():
    values = {"accept_prefixes": ["a.test"], "reject_prefixes": ["a.test/private/"]}
    assert check_url("http://b.a.test/", **values).allowed
    assert not check_url("https://a.test/private/1", **values).allowed
    assert not make_scope(**values).check_subresource("https://a.test/private/1.png").allowed


@pytest.mark.parametrize(
    "rule",
    [{}, {"accept": {}, "reject": {}}, {"accept": {"host": "http://a.test/"}}, {"reject": {"surt": "a b"}}],
)
def test_invalid_rule_is_rejected(rule):
    with pytest.raises(ValidationError):
        make_scope(rules=[rule])


def test_exclusion_types():
    scope = make_scope(exclude=["a$"], links={"do_not_store": ["b$"], "do_not_follow": ["c$"]})
    results = [
        (scope.check_subresource(url).allowed, scope.should_store(url), scope.should_follow_links(url))
        for url in (DOCS + n for n in "abc")
    ]
    assert results == [(False, True, True), (True, False, True), (True, True, False)]


def test_backtracking_regex_terminates():
    assert check_url(DOCS + "a" * 5000 + "!", exclude=["(a+)+$"]).allowed


@pytest.mark.parametrize(
    ("path", "is_logout"),
    [
        ("logout", True),
        ("users/sign_out?all=1", True),
        ("wp-login.php?action=logout&n=1", True),
        ("Account/LogOff.aspx", True),
        ("index.php?title=Special:UserLogout", True),
        ("catalog-off/", False),
        ("logout.svg", False),
    ],
)
def test_logout_links_are_avoided_only_when_logged_in(path, is_logout):
    assert check_url(DOCS + path, cookies="cookies.txt").allowed is not is_logout
    assert check_url(DOCS + path).allowed


@pytest.mark.parametrize(
    ("path", "by_anyone", "when_logged_in"),
    [
        ("shoes/?add-to-cart=12", False, False),
        ("post.php?post=7&action=trash&nonce=1", False, False),
        ("cart/add?id=3", False, False),
        ("posts/7/delete", False, False),
        ("comments/remove/7", False, False),
        ("vote.php?id=7&how=up", False, False),
        ("operators/delete", True, True),
        ("2024/vote-counts/", True, True),
        ("subscribe?plan=2", True, True),
        ("search?q=delete&action=search", True, True),
    ],
)
def test_links_that_would_change_the_site_are_not_followed(path, by_anyone, when_logged_in):
    assert check_url(DOCS + path).allowed is by_anyone
    assert check_url(DOCS + path, cookies="cookies.txt").allowed is when_logged_in
    assert check_url(DOCS + path, cookies="cookies.txt", network={"allow_writes": ["/docs/"]}).allowed


@pytest.mark.parametrize(
    ("url", "other_url", "is_same"),
    [
        ("p?utm_source=a&id=1&fbclid=b", "p?id=1", True),
        ("p;jsessionid=A1?PHPSESSID=2", "p", True),
        ("p?sid=" + "a1" * 16, "p?", False),
        ("p?sid=1", "p?sid=2", False),
        ("p;v=1", "p;v=2", False),
        ("p?utm_term=a#/1", "p?utm_term=a#/2", False),
        ("P", "p", False),
    ],
)
def test_canonicalization(url, other_url, is_same):
    scope = make_scope()
    assert (scope.canonicalize_url(DOCS + url) == scope.canonicalize_url(DOCS + other_url)) is is_same


@given(st.lists(st.text("ab", max_size=4)), st.text("ab", max_size=5))
def test_prefix_set_matches_linear_search(prefixes, text):
    incremental_set = PrefixSet()
    for prefix in prefixes:
        incremental_set.add(prefix)
    assert (
        incremental_set.matches(text) == PrefixSet(prefixes).matches(text) == text.startswith(tuple(prefixes))
    )


def ending_in(suffix):
    """The plug-in of docs/scope.md."""

    def rule(candidate):
        if candidate.url.endswith(suffix):
            return Verdict(True, f"it ends in {suffix}")
        return None

    return rule


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (info := tmp_path / "my_rules-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-rules\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[browsercrawl.rules]\nending-in = {__name__}:ending_in\n")
    monkeypatch.syspath_prepend(tmp_path)
    return "ending-in"


def test_plugin_runs_in_rule_order(plugin):
    rules = [{"plugin": plugin, "options": {"suffix": ".pdf"}}, {"reject": {"host": "b.test"}}]
    assert check_url("http://a.test/1.pdf", rules=rules) == Verdict(
        True, "rule 1 (ending-in): it ends in .pdf"
    )
    assert not check_url("http://a.test/1.doc", rules=rules).allowed
    assert not check_url("http://b.test/1.pdf", rules=rules).allowed


def test_plugin_errors_name_the_cause(plugin):
    with pytest.raises(UsageError, match="Installed now: ending-in"):
        make_scope(rules=[{"plugin": "other"}])
    with pytest.raises(UsageError, match="suffix"):
        make_scope(rules=[{"plugin": plugin}])
    with pytest.raises(BrowsercrawlError, match="failed on https://"):
        check_url(DOCS, rules=[{"plugin": plugin, "options": {"suffix": 1}}])

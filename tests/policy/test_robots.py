import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from protego import Protego

from browsercrawl.policy.robots import MAX_ROBOTS_BYTES, RobotsRules, has_nofollow

AGENT_TOKENS = ["browsercrawl"]
WILDCARD_GROUP = "User-agent: *\n"


def check_path(text, path, status=200):
    body = text if isinstance(text, bytes) else text.encode()
    return RobotsRules(status, body, AGENT_TOKENS).check_url(f"http://a.test{path}")


@pytest.mark.parametrize(
    ("text", "path", "allowed"),
    [
        (WILDCARD_GROUP + "Disallow: /a", "/ab", False),
        (WILDCARD_GROUP + "Disallow: /a", "/A", True),
        (WILDCARD_GROUP + "Disallow:", "/a", True),
        (WILDCARD_GROUP + "Disallow: /", "/robots.txt", True),
        (WILDCARD_GROUP + "Disallow: /a\nAllow: /a", "/a", True),
        (WILDCARD_GROUP + "Disallow: /a$", "/a#/route", False),
        ("Disallow: /\n" + WILDCARD_GROUP, "/a", True),
        ("USER-AGENT : * # all\rdisallow:/a # why", "/a", False),
        (WILDCARD_GROUP + "Disallow: /\nUser-agent: BrowserCrawl\nDisallow:", "/a", True),
        (
            "User-agent: browsercrawl\nDisallow: /a\n"
            + WILDCARD_GROUP
            + "Allow: /\nUser-agent: browsercrawl\nDisallow: /b",
            "/b",
            False,
        ),
        ("User-agent: browsercrawler\nDisallow: /", "/a", True),
        ("User-agent: browsercrawl\nDisallow:\nUser-agent: other\nDisallow: /", "/a", True),
        ("User-agent: other\nUser-agent: browsercrawl\nUser-agent: third\nDisallow: /", "/a", False),
        (WILDCARD_GROUP + "Disallow: /*?", "/a?", False),
        (WILDCARD_GROUP + "Disallow: /a/b", "/a%2Fb", True),
        (WILDCARD_GROUP + "Disallow: /ツ", "/%E3%83%84", False),
        (WILDCARD_GROUP + "Disallow: /%62", "/b", False),
        (WILDCARD_GROUP + "Disallow: /a%2A", "/a*", False),
        (WILDCARD_GROUP + "Disallow: /a%2A", "/ab", True),
        (WILDCARD_GROUP.encode() + b"Disallow: /caf\xe9", "/caf%E9", False),
    ],
)
def test_rules_are_read_by_rfc_9309(text, path, allowed):
    assert check_path(text, path).allowed is allowed


@pytest.mark.parametrize(
    ("text", "path", "allowed"),
    [
        ("\ufeff" + WILDCARD_GROUP + "Disallow: /", "/a", False),
        (WILDCARD_GROUP + "# note\u2028Disallow: /", "/a", True),
        ("User-agent: browser\nDisallow: /", "/a", True),
        ("User-agent: browsercrawl/1.0\nDisallow: /", "/a", False),
        ("User-agent: browsercrawl\nCrawl-delay: 1\nOdd: line\nUser-agent: other\nDisallow: /", "/a", False),
        (WILDCARD_GROUP + "Disallow: /d/\nAllow: /d/index.html", "/d/", False),
        (WILDCARD_GROUP + "Disallow: /\nAllow: /a$", "/a$b", False),
        (WILDCARD_GROUP + "Disallow: /*?", "/a%3Fb", True),
        (WILDCARD_GROUP + "Disallow: /%FE", "/%FF", True),
        (WILDCARD_GROUP + "Disallow: /p?u=%2Fx", "/p?u=/x", False),
        (WILDCARD_GROUP + "Disallow: /*u=/x", "/p?u=%2fx", False),
        (WILDCARD_GROUP + "Disallow: /a?\nAllow: /a*b", "/a?b", True),
    ],
)
def test_protego_deviation_is_corrected(text, path, allowed):
    assert check_path(text, path).allowed is allowed
    is_allowed_by_protego = Protego.parse(text).can_fetch(f"http://a.test{path}", AGENT_TOKENS[0])
    assert is_allowed_by_protego is not allowed, "Protego has fixed this, so remove the workaround"


def test_groups_of_all_tokens_are_merged():
    body = b"User-agent: one\nDisallow: /a\nUser-agent: *\nDisallow: /\nUser-agent: two\nDisallow: /b"
    rules = RobotsRules(200, body, ["One", "Two"])
    verdicts = [rules.check_url(f"http://a.test/{name}") for name in "abc"]
    assert [verdict.allowed for verdict in verdicts] == [False, False, True]
    assert verdicts[1].reason == 'robots.txt says "Disallow: /b" to User-agent: one, two'


def test_largest_crawl_delay_applies():
    text = f"{WILDCARD_GROUP}Crawl-delay: 9\nDisallow: /a\n{WILDCARD_GROUP}Crawl-delay: 2"
    assert RobotsRules(200, text.encode(), AGENT_TOKENS).crawl_delay == 9


patterns = st.builds("/{}{}".format, st.text("ab/*", max_size=4), st.sampled_from(["", "$"]))


@given(
    st.lists(st.tuples(st.sampled_from(["Allow", "Disallow"]), patterns), max_size=6),
    st.text("ab/", max_size=4),
)
def test_the_longest_match_decides_and_is_quoted(rules, path):
    matching = [rule for rule in rules if re.match(rule[1].replace("*", ".*"), f"/{path}")]
    name, pattern = min(matching, key=lambda rule: (-len(rule[1]), rule), default=("Allow", ""))
    verdict = check_path(WILDCARD_GROUP + "\n".join(map(": ".join, rules)), f"/{path}")
    assert verdict.allowed is (name == "Allow")
    longest = [other for _, other in matching if len(other) == len(pattern)]
    reasons = [f'robots.txt says "Disallow: {other}" to User-agent: *' for other in longest]
    assert verdict.allowed or verdict.reason in reasons


@pytest.mark.parametrize(
    ("status", "allowed"), [(301, True), (403, True), (404, True), (503, False), (None, False)]
)
def test_the_status_decides_when_there_is_no_file(status, allowed):
    assert check_path(WILDCARD_GROUP + "Disallow: /", "/a", status).allowed is allowed
    assert RobotsRules(status, b"", AGENT_TOKENS).unreachable is not allowed


def test_rule_truncated_by_size_limit_is_dropped():
    prefix = WILDCARD_GROUP + "Disallow: /early\n#"
    text = prefix.ljust(MAX_ROBOTS_BYTES - len("\nDisallow: /"), "#") + "\nDisallow: /late"
    assert (check_path(text, "/early").allowed, check_path(text, "/a").allowed) == (False, True)


@pytest.mark.parametrize(("delay_text", "seconds"), [("5s", 5), ("0.5", 0.5), ("soon", None), ("-1", None)])
def test_crawl_delay_and_sitemaps(delay_text, seconds):
    text = f"Sitemap: http://a.test/map\n{WILDCARD_GROUP}Crawl-delay: {delay_text}"
    robots = RobotsRules(200, text.encode(), AGENT_TOKENS)
    assert (robots.crawl_delay, robots.sitemaps) == (seconds, ["http://a.test/map"])


def test_crawl_delay_of_other_agent_is_ignored():
    text = WILDCARD_GROUP + "Crawl-delay: 1\n\nUser-agent: other\nCrawl-delay: 99\nDisallow: /private"
    assert RobotsRules(200, text.encode(), AGENT_TOKENS).crawl_delay == 1


@pytest.mark.parametrize(
    ("meta", "headers", "forbidden"),
    [
        ([("ROBOTS", "noindex, NoFollow")], [], True),
        ([("robots", "noindex nofollow")], [], True),
        ([("browsercrawl", "none")], [], True),
        ([("googlebot", "nofollow"), ("description", "nofollow"), ("robots", "noindex")], [], False),
        ([("robots", "max-image-preview: none")], [], False),
        ([], ["noindex, nofollow"], True),
        ([], ["googlebot: noindex, nofollow"], False),
        ([], ["googlebot: noindex", "nofollow"], True),
        ([], ["googlebot: noindex, BrowserCrawl: nofollow"], True),
        ([], ["unavailable_after: Fri, 25 Jun 2010 15:00:00 PST, nofollow"], True),
        ([], ["max-image-preview:none"], False),
    ],
)
def test_nofollow(meta, headers, forbidden):
    assert has_nofollow(meta, headers, AGENT_TOKENS) is forbidden

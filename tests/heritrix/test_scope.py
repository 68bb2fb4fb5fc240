import pytest

from tests.heritrix.xml_builder import (
    make_bean,
    make_document,
    make_reference,
    make_rule,
    make_scope,
    make_seeds,
)

SEED = make_seeds("www.news.a.org/world/index.html")
DEFAULT_RULES = (make_rule("Reject"), make_rule("SurtPrefixed"))


def test_default_sequence_converts_to_plain_settings(import_xml):
    job = import_xml(
        make_document(
            make_seeds("a.org/news/", "+b.org", "-a.org/news/old/ # directives"),
            make_scope(
                *DEFAULT_RULES,
                make_rule("TooManyHops", maxHops=3),
                make_rule("Transclusion"),
                make_rule("SurtPrefixed", "REJECT", seedsAsSurtPrefixes="false"),
                make_rule("MatchesListRegex", "REJECT", regexList=[r".*\.js.*"]),
                make_rule("PathologicalPath"),
                make_rule("TooManyPathSegments", maxPathDepth=9),
                make_rule("PrerequisiteAccept"),
            ),
        )
    )
    settings = job.settings
    assert [seed.url for seed in settings.seeds] == ["http://a.org/news/"]
    assert (settings.rules, settings.max_hops, settings.exclude) == ([], 3, [r"\.js"])
    assert (settings.accept_prefixes, settings.reject_prefixes) == (["b.org"], ["http://a.org/news/old/"])
    assert (settings.traps.repetitions, settings.traps.path_depth) == (2, 9)
    assert "render without the scripts" in job.notes


@pytest.mark.parametrize(
    ("rules", "inside", "outside"),
    [
        (DEFAULT_RULES, "www.news.a.org/world/x", "www.news.a.org/sport"),
        (
            (make_rule("Accept"), make_rule("NotOnHosts", "REJECT")),
            "www.news.a.org/sport",
            "live.news.a.org/",
        ),
        ((make_rule("Accept"), make_rule("NotOnDomains", "REJECT")), "live.news.a.org/", "shop.a.org/"),
        ((make_rule("Reject"), make_rule("OnDomains")), "live.news.a.org/", "shop.a.org/"),
        ((*DEFAULT_RULES, make_rule("NotOnDomains")), "b.org/", "live.news.a.org/"),
        ((*DEFAULT_RULES, make_rule("MatchesRegex", regex=r".*\.pdf")), "b.org/x.pdf", "b.org/x.pdf.html"),
        ((*DEFAULT_RULES, make_rule("MatchesFilePattern", usePreset="IMAGES")), "b.org/x.PNG", "b.org/x.pdf"),
        (
            (make_rule("Accept"), make_rule("NotMatchesRegex", "REJECT", regex=".*keep.*")),
            "b.org/keep",
            "b.org/",
        ),
        (
            (
                make_rule("Accept"),
                make_rule("MatchesListRegex", "REJECT", listLogicalOr="false", regexList=[".*x.*", ".*y.*"]),
            ),
            "b.org/x",
            "b.org/xy",
        ),
        (
            (
                make_rule(
                    "SurtPrefixed",
                    seedsAsSurtPrefixes="false",
                    surtsSource=make_bean("ConfigString", value="b.org/x/y"),
                ),
            ),
            "b.org/x/z",
            "www.news.a.org/world/x",
        ),
        (
            (
                *DEFAULT_RULES,
                make_bean(
                    "DecideRuleSequence", rules=[make_rule("Accept", enabled="false"), make_rule("OnHosts")]
                ),
            ),
            "www.news.a.org/sport",
            "b.org/",
        ),
    ],
)
def test_rules_keep_their_meaning(import_xml, rules, inside, outside):
    job = import_xml(make_document(SEED, make_scope(*rules)))
    assert (job.allows(f"http://{inside}"), job.allows(f"http://{outside}")) == (True, False), job.text


def test_later_accept_rule_overrides_earlier_rejections(import_xml):
    rules = [
        make_rule("TooManyHops", maxHops=1),
        make_rule("MatchesRegex", "REJECT", regex=".*draft.*"),
        make_rule("MatchesRegex", "ACCEPT", regex=r".*\.pdf"),
    ]
    job = import_xml(make_document(make_seeds("a.org"), make_scope(*DEFAULT_RULES, *rules)))
    assert job.allows("http://a.org/draft.pdf", "L" * 30)
    assert not job.allows("http://a.org/draft")
    assert not job.allows("http://a.org/x", "LL")


def test_redirects_leave_the_scope_only_by_transclusion(import_xml):
    assert import_xml(make_document(SEED, make_scope(*DEFAULT_RULES, make_rule("Transclusion")))).allows(
        "http://b.org/", "LR"
    )
    for more in ([], [make_rule("SeedAccept")], [make_rule("HopsPathMatchesRegex", regex=".*E")]):
        assert not import_xml(make_document(SEED, make_scope(*DEFAULT_RULES, *more))).allows(
            "http://b.org/", "LR"
        )


def test_a_seed_is_fetched_even_if_a_rule_rejects_it(import_xml):
    job = import_xml(
        make_document(
            make_seeds("a.org/?q=1"),
            make_scope(*DEFAULT_RULES, make_rule("MatchesRegex", "REJECT", regex=r".*\?.*")),
        )
    )
    assert job.allows("http://a.org/?q=1", "")
    assert not job.allows("http://a.org/?q=2")


def test_writer_skip_rule_becomes_do_not_store(import_xml):
    skip = make_bean(
        "DecideRuleSequence",
        rules=[make_rule("Accept"), make_rule("MatchesRegex", "REJECT", regex=".*/index/.*")],
    )
    job = import_xml(make_document(make_bean("WARCWriterChainProcessor", shouldProcessRule=skip)))
    assert job.settings.links.do_not_store == ["/index/"]


@pytest.mark.parametrize(
    ("regex", "types"),
    [("^(audio|video)/.*", ["audio/*", "video/*"]), ("application/x-.*", ["application/x-*"])],
)
def test_rejected_content_types_become_media_types(import_xml, regex, types):
    media = make_rule("ContentTypeMatchesRegex", "REJECT", regex=regex)
    job = import_xml(make_document(make_bean("FetchHTTP", shouldFetchBodyRule=media)))
    assert job.settings.network.reject_media_types == types


def test_unconvertible_rules_are_reported(import_xml):
    rules = [
        make_rule("Scripted", "REJECT"),
        make_rule("MatchesRegex", "REJECT", regex=r"(a)\1"),
        make_reference("scope"),
    ]
    assert "contains itself" in import_xml(make_document(make_scope(*rules))).notes
    notes = import_xml(make_document(make_scope(*rules[:2]))).notes
    assert "ScriptedDecideRule has no equivalent, so the crawl may capture more" in notes
    assert r"RE2 does not support `(a)\1`" in notes

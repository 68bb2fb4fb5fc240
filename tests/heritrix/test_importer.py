import pytest

from browsercrawl.errors import UsageError
from tests.heritrix.xml_builder import (
    Xml,
    make_bean,
    make_document,
    make_reference,
    make_rule,
    make_scope,
    make_seeds,
)

OVERRIDES = "org.springframework.beans.factory.config.PropertyOverrideConfigurer"
PLACEHOLDERS = "org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"


def test_properties_become_settings(import_xml):
    job = import_xml(
        make_document(
            make_bean(
                "CrawlMetadata",
                "metadata",
                operatorContactUrl="https://library.example/crawling",
                operatorFrom="web@library.example",
                robotsPolicyName="robotsTxtOnly",
                userAgentTemplate="Mozilla/5.0 (compatible; shelf_bot/@VERSION@ +@OPERATOR_CONTACT_URL@)",
            ),
            make_bean(
                "DispositionProcessor", minDelayMs=9000, maxDelayMs=1500, maxPerHostBandwidthUsageKbSec=10
            ),
            make_bean(
                "FetchHTTP", maxLengthBytes=99, soTimeoutMs=5000, sslTrustLevel="OPEN", maxFetchKBSec=20
            ),
            make_bean("BdbFrontier", maxOutlinks=50, maxRetries=4, queueTotalBudget=-1),
            make_bean("CrawlLimitEnforcer", maxDocumentsDownload=70, maxBytesDownload=0),
            make_bean("RulesCanonicalizationPolicy", rules=[make_bean("StripSessionIDs")]),
        )
    )
    settings = job.settings
    assert settings.user_agent.startswith(
        "Mozilla/5.0 (compatible; shelf_bot/3 +https://library.example/crawling)"
    )
    assert settings.robots_tokens == ["shelf_bot", "browsercrawl"]
    assert (settings.email, settings.robots, settings.robots_embeds) == (
        "web@library.example",
        "robotsTxtOnly",
        True,
    )
    assert (settings.delay, settings.per_host, settings.pace.delay_factor) == (1.5, 1, 5)
    assert (settings.pace.bytes_per_second, settings.pace.attempts) == (10_240, 4)
    assert (settings.network.max_response_bytes, settings.network.idle_timeout) == (99, 5)
    assert (settings.max_pages, settings.limits.bytes, settings.limits.links_per_page) == (70, None, 50)
    assert (settings.insecure, settings.links.ignore_case) == (True, False)


def test_certificates_are_verified_by_default(import_xml):
    job = import_xml(make_document(make_bean("FetchHTTP", httpProxyHost="localhost", httpProxyPort=3128)))
    assert not job.settings.insecure
    assert "unless you set `insecure`" in job.notes
    assert job.settings.proxy.get_secret_value() == "http://localhost:3128"


def test_overrides_imports_references_and_placeholders_are_resolved(import_xml, tmp_path, monkeypatch):
    monkeypatch.setenv("PAGES", "1")
    patterns = '<list id="patterns"><value>.*${word}.*</value></list>'
    (tmp_path / "more.xml").write_text(make_document(patterns, '<import resource="job.xml"/>'))
    job = import_xml(
        make_document(
            make_bean(PLACEHOLDERS, properties="word = cart"),
            make_bean(
                OVERRIDES,
                properties="# a comment\nlimiter.maxTimeSeconds: 5\nlimiter.maxBytesDownload=1\\\n  00",
            ),
            make_bean(
                OVERRIDES, properties={"limiter.maxTimeSeconds": 6, "seeds.textSource.value": "a.org\nb.org"}
            ),
            '<import resource="${MORE:more.xml}"/>',
            make_seeds("[see override above]"),
            make_bean(
                "CrawlLimitEnforcer", "limiter", maxDocumentsDownload="#{systemEnvironment['PAGES'] ?: 40}"
            ),
            make_scope(make_rule("MatchesListRegex", "REJECT", regexList=make_reference("patterns"))),
        )
    )
    settings = job.settings
    assert [seed.url for seed in settings.seeds] == ["http://a.org/", "http://b.org/"]
    assert (settings.limits.seconds, settings.limits.bytes, settings.max_pages) == (6, 100, 40)
    assert settings.exclude == ["cart"]
    assert "fallbacks apply: MORE, PAGES" in job.notes


def test_sheets_become_overrides(import_xml):
    def association(sheet, *prefixes):
        return make_bean(
            "SurtPrefixesSheetAssociation", surtPrefixes=list(prefixes), targetSheetNames=[sheet]
        )

    job = import_xml(
        make_document(
            make_bean("DispositionProcessor", "disposition"),
            make_bean("CrawlMetadata", "metadata"),
            make_bean("Sheet", "slow", map={"disposition.minDelayMs": 8000, "frontier.snoozeLongMs": 1}),
            make_bean("Sheet", "gone", map={"disposition.forceRetire": "true"}),
            make_bean("Sheet", "anyway", map={"metadata.robotsPolicyName": "ignore"}),
            make_bean("Sheet", "spare", map={"disposition.minDelayMs": 1}),
            association("slow", "http://(org,a,", "http://(org,b,)/news/", "https://(org,c,"),
            association("gone", "http://(org,d,)/x"),
            make_bean(
                "DecideRuledSheetAssociation",
                rules=make_rule("HopsPathMatchesRegex", regex=".*E"),
                targetSheetNames=["anyway"],
            ),
        )
    )
    assert list(job.settings.overrides) == ["a.org"]
    assert job.settings.for_url("http://www.a.org/").delay == 8
    assert (job.settings.reject_prefixes, job.settings.robots_embeds) == (["http://(org,d,)/x"], False)
    for mention in ("frontier.snoozeLongMs", "http://(org,b,)/news/", "https://(org,c,", "UNUSED spare"):
        assert mention in job.notes


def test_passwords_become_references_and_are_never_shown(import_xml):
    basic = make_bean(
        "HttpAuthenticationCredential", domain="a.org:443", realm="Staff", login="me", password="hunter2"
    )
    form = make_bean(
        "HtmlFormCredential", domain="a.org:443", loginUri="/in", formItems={"user": "me", "pw": "hunter2"}
    )
    job = import_xml(
        make_document(
            make_seeds("http://you:hunter2@b.org/", "ftp://you:hunter2@b.org/", "+http://you:hunter2@c.org/"),
            make_bean("CredentialStore", credentials={"basic": basic, "form": form}),
            make_bean(
                "FetchHTTP", httpProxyHost="localhost", httpProxyUser="me", httpProxyPassword="hunter2"
            ),
            make_bean("FetchFTP", password="hunter2"),
            make_bean("BdbModule", password="hunter2"),
        )
    )
    assert "hunter2" not in job.text + job.notes
    assert [(credential.username, credential.realm) for credential in job.settings.credentials] == [
        ("you", None),
        ("me", "Staff"),
    ]
    (login,) = job.settings.logins
    assert (login.url, login.fields["user"].get_secret_value()) == ("https://a.org/in", "me")
    for variable in ("CRAWL_PASSWORD_OF_ME_AT_A_ORG_443", "CRAWL_PW_AT_A_ORG", "CRAWL_PROXY_URL"):
        assert f"env: {variable}" in job.text
        assert variable in job.notes


def test_submit_button_and_csrf_token_are_dropped(import_xml):
    items = {"user": "me", "pw": "hunter2", "submit": "submit", "csrf_token": "stale"}
    job = import_xml(
        make_document(make_bean("HtmlFormCredential", domain="a.org", loginUri="/in", formItems=items))
    )
    assert list(job.settings.logins[0].fields) == ["user", "pw"]
    assert "submit, csrf_token: left out" in job.notes


@pytest.mark.parametrize(
    ("default", "merge", "rejected_paths"),
    [("false", "true", "abc"), ("true", "default", "abc"), ("true", "false", "c"), ("false", "default", "c")],
)
def test_a_merged_list_adds_to_its_parents(import_xml, default, merge, rejected_paths):
    def child(name, parent):
        patterns = f'<list merge="{merge}"><value>.*/{name}</value></list>'
        return f'<bean id="{name}" parent="{parent}"><property name="regexList">{patterns}</property></bean>'

    first = make_bean("MatchesListRegexDecideRule", "a", decision="REJECT", regexList=[".*/a"])
    parts = (child("c", "middle"), child("b", "a"), first, '<alias name="b" alias="middle"/>')
    xml = make_document(
        *parts, make_seeds("http://a.org/"), make_scope(make_rule("Accept"), make_reference("c"))
    )
    job = import_xml(xml.replace("<beans ", f'<beans default-merge="{default}" '))
    assert [name for name in "abcd" if not job.allows(f"http://a.org/{name}")] == list(rejected_paths)


def test_a_merged_map_adds_to_its_parents_and_a_missing_parent_is_listed(import_xml):
    account = make_bean(
        "HtmlFormCredential", "account", loginUri="/in", formItems={"user": "me", "email": "m@a.org"}
    )
    items = '<property name="formItems"><map merge="true"><entry key="user" value="you"/></map></property>'
    job = import_xml(
        make_document(
            account.replace("<bean ", '<bean abstract="true" '),
            f'<bean parent="account"><property name="domain" value="a.org"/>{items}</bean>',
            '<bean id="orphan" parent="nobody"/>',
        )
    )
    fields = job.settings.logins[0].fields
    assert {name: value.get_secret_value() for name, value in fields.items()} == {
        "user": "you",
        "email": "m@a.org",
    }
    assert "its parent `nobody` is not defined" in job.notes


def test_dedup_is_enabled_without_a_history_processor(import_xml):
    job = import_xml(make_document(make_seeds("http://a.org/")))
    assert job.settings.dedup
    assert "`dedup: false` stores every copy" in job.notes


def test_invalid_seed_lines_are_reported(import_xml, tmp_path):
    (tmp_path / "seeds.txt").write_bytes("a.org # ours\nb.org/ Town hall\nc.org/café\n".encode("cp1252"))
    job = import_xml(make_document(make_bean("TextSeedModule", textSource="seeds.txt")))
    assert [seed.url for seed in job.settings.seeds] == ["http://a.org/"]
    assert "line 2 of the list has a space" in job.notes
    assert "line 3 of the list: it has a character that is not valid UTF-8" in job.notes


def test_bean_with_the_default_id_takes_precedence(import_xml):
    writers = [make_bean("WARCWriterProcessor", name, prefix=name) for name in ("warcWriter", "viruses")]
    assert import_xml(make_document(*writers)).settings.collection == "warcWriter"


def test_bean_is_resolved_by_name_or_alias(import_xml):
    named = make_scope(make_rule("TooManyHops", maxHops=2)).replace(" id=", " name=")
    alias, override = (
        '<alias name="scope" alias="s"/>',
        make_bean(OVERRIDES, properties="s.rules[0].maxHops=3"),
    )
    assert import_xml(make_document(named, alias, override)).settings.max_hops == 3


def test_lowest_quota_of_a_sheet_applies(import_xml):
    quotas = {"quota.hostMaxFetchSuccesses": 5, "quota.serverMaxFetchSuccesses": -1}
    job = import_xml(
        make_document(
            make_bean("QuotaEnforcer", "quota", enabled="${QUOTAS}"),
            make_bean("Sheet", "small", map=quotas),
            make_bean(
                "SurtPrefixesSheetAssociation", surtPrefixes=["http://(org,a,"], targetSheetNames=["small"]
            ),
        )
    )
    assert job.settings.for_url("http://a.org/").limits.host_pages == 5


def test_unconverted_beans_are_reported(import_xml):
    job = import_xml(
        make_document(
            make_bean("com.vendor.Indexer", "indexer"),
            make_bean("FetchHTTP", "http", sendRange="true", maxLengthBytes="#{T(java.lang.Math).abs(1)}"),
            make_bean("CrawlLimitEnforcer", "spare", enabled="true"),
            make_bean("BdbModule", "bdb"),
            make_bean("QuotaEnforcer", "quota", hostMaxFetchSuccesses=1),
            make_bean("FetchChain", "chain", processors=[make_reference("http"), make_reference("missing")]),
            Xml("<script/>"),
        )
    )
    assert job.settings.limits.host_pages is None
    for mention in (
        "DROPPED indexer (job.xml:2): com.vendor.Indexer has no equivalent",
        "DROPPED http (job.xml:3): sendRange.",
        "DROPPED http.maxLengthBytes",
        "UNUSED quota",
        "BUILT_IN bdb, chain",
        "`missing`, which is not defined",
        "<script>",
    ):
        assert mention in job.notes


ORDER = """<crawl-order><meta><operator>Us</operator></meta><controller>
  <long name="max-document-download">500</long>
  <newObject name="scope" class="org.archive.crawler.scope.HostScope">
    <string name="seedsfile">start.txt</string><integer name="max-link-hops">4</integer>
    <newObject name="exclude-filter" class="org.archive.crawler.filter.OrFilter"><map name="filters">
      <newObject name="carts" class="org.archive.crawler.filter.URIRegExpFilter">
        <string name="regexp">.*cart.*</string></newObject></map></newObject></newObject>
  <map name="http-headers"><string name="user-agent">shelf/1.0 (+http://library.example/)</string></map>
  <newObject name="robots-honoring-policy" class="org.archive.crawler.datamodel.RobotsHonoringPolicy">
    <string name="type">most-favored</string></newObject>
  <newObject name="frontier" class="org.archive.crawler.frontier.BdbFrontier">
    <integer name="min-delay-ms">700</integer></newObject>
  <newObject name="credential-store" class="org.archive.crawler.datamodel.CredentialStore">
    <map name="credentials"><newObject name="c" class="org.archive.crawler.credential.Rfc2617Credential">
      <string name="credential-domain">a.org</string><string name="login">me</string>
      <string name="password">hunter2</string></newObject></map></newObject>
</controller></crawl-order>"""


def test_heritrix_1_order_xml_is_converted(import_xml, tmp_path):
    (tmp_path / "start.txt").write_text("a.org/news/\n")
    job = import_xml(ORDER)
    settings = job.settings
    assert (settings.seeds[0].url, settings.scope, settings.max_hops) == ("http://a.org/news/", "host", 4)
    assert (settings.max_pages, settings.delay, settings.exclude) == (500, 0.7, ["cart"])
    assert (settings.operator, settings.contact) == ("Us", "http://library.example/")
    assert (settings.robots, settings.robots_tokens) == ("classic", ["shelf", "browsercrawl"])
    assert settings.credentials[0].host == "a.org"
    assert "`most-favored` has no equivalent" in job.notes
    assert "hunter2" not in job.text + job.notes


LIST_BOMB = [f'<list id="l{n + 1}">{make_reference(f"l{n}") * 10}</list>' for n in range(12)]


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        ("<beans>\n<bean>\n</beans>", "line 3: this is not well-formed XML"),
        ("<beans>\n<bean value='a&hunter2;'/></beans>", "line 2"),
        ("", "not well-formed"),
        ("<html/>", "not a Heritrix job"),
        ('<!DOCTYPE beans [<!ENTITY x SYSTEM "job.yaml">]><beans>&x;</beans>', "XML entities"),
        (make_document('<import resource="gone.xml"/>'), "gone.xml, which is not a file"),
        (
            make_document(
                f'<list id="l">{make_reference("l")}</list>', make_bean("X", y=make_reference("l"))
            ),
            "contain themselves",
        ),
        (
            make_document(*LIST_BOMB, '<list id="l0"/>', make_bean("X", y=make_reference("l12"))),
            "references expand",
        ),
        (
            make_document(make_bean(PLACEHOLDERS, properties="a=" + "${a}" * 99), make_bean("X", y="${a}")),
            "placeholders expand",
        ),
    ],
    ids=range(9),
)
def test_invalid_file_is_rejected(import_xml, xml, expected):
    with pytest.raises(UsageError, match=expected) as error:
        import_xml(xml)
    assert "hunter2" not in str(error.value)


def test_filters_in_nested_or_filter_are_converted(import_xml, tmp_path):
    (tmp_path / "start.txt").write_text("a.org/news/\n")
    nested_filters = """<newObject name="group" class="org.archive.crawler.filter.OrFilter">
      <map name="filters"><newObject name="print" class="org.archive.crawler.filter.URIRegExpFilter">
        <string name="regexp">.*print.*</string></newObject>
      <newObject name="custom" class="org.example.CustomFilter"/></map></newObject>"""
    job = import_xml(ORDER.replace('<newObject name="carts"', nested_filters + '<newObject name="carts"'))
    assert sorted(job.settings.exclude) == ["cart", "print"]
    assert "may capture more" in job.notes
    assert "may capture less" not in job.notes

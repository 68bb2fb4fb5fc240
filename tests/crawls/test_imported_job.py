from tests.heritrix.xml_builder import make_bean, make_document, make_rule, make_scope, make_seeds
from tests.support.mock_server import make_link_page


def test_imported_job_applies_scope_rules(cli, server, tmp_path):
    server.add_response("/robots.txt", "User-agent: heritrix\nDisallow: /news/embargoed\n", "text/plain")
    first_links = ["a", "A", "embargoed", "draft-1", "draft-final", "/sport", "/files/x.txt"]
    server.add_response("/news/", make_link_page(*first_links))
    server.add_response("/news/a", make_link_page("b"))
    server.add_response("/news/A", make_link_page("b"))
    server.add_response("/news/b", make_link_page("c"))
    server.add_response("/news/draft-final", make_link_page())
    server.add_response("/files/x.txt", "text", "text/plain")
    (tmp_path / "crawler-beans.cxml").write_text(
        make_document(
            make_bean("CrawlMetadata", "metadata", operatorContactUrl="https://library.example/crawling"),
            make_bean("DispositionProcessor", minDelayMs=0, delayFactor=0),
            make_seeds(server.url("/news/")),
            make_scope(
                make_rule("Reject"),
                make_rule("SurtPrefixed"),
                make_rule("MatchesListRegex", "REJECT", regexList=[".*/draft-.*"]),
                make_rule("MatchesListRegex", "ACCEPT", regexList=[r".*(?i)\.TXT", ".*final", "/sport"]),
                make_rule("TooManyHops", maxHops=2),
            ),
        )
    )
    imported = cli.run("import-heritrix", tmp_path).expect(0)
    assert "Converted with a difference" in imported.stderr
    (tmp_path / "job.yaml").write_text(imported.stdout)

    cli.crawl("--job", tmp_path / "job.yaml", "--render", "never").expect(0)

    fetched = sorted(request.path.lower() for request in server.requests)
    assert fetched == ["/files/x.txt", "/news/", "/news/a", "/news/b", "/news/draft-final", "/robots.txt"]
    assert "heritrix/3 +https://library.example/crawling" in server.requests[-1].headers["User-Agent"]

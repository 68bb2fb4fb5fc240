"""A sitemap that the site names is read or reported. A guessed one may be absent."""

import json

from tests.crawls.test_summary import NO_BROWSER_OPTIONS, fail_once, make_sitemap
from tests.support.mock_server import make_page


def get_unread_urls(run):
    return set(json.loads(run.stdout)["unread_sitemaps"])


def test_an_ignored_robots_file_is_retried_then_reported(cli, new_server):
    recovering, unavailable = sites = new_server(), new_server()
    for site in sites:
        site.add_response("/named.xml", make_sitemap(site.add_response("/named", make_page())), "text/xml")
        site.add_response(
            "/sitemap.xml", make_sitemap(site.add_response("/guessed", make_page())), "text/xml"
        )
    robots = "User-agent: *\nDisallow: /\nSitemap: /named.xml\n"
    recovering.routes["/robots.txt"] = fail_once(
        lambda handler: handler.reply("", status=503), robots, "text/plain"
    )
    robots_url = unavailable.add_response("/robots.txt", "Busy", status=503)
    seeds = [site.add_response("/", make_page()) for site in sites]
    run = cli.crawl(*seeds, *NO_BROWSER_OPTIONS, "--robots", "ignore", "--json").expect(3)
    assert set(run.pages) == {*seeds, recovering.url("/named"), unavailable.url("/guessed")}
    assert get_unread_urls(run) == {robots_url}

    unavailable.add_response("/robots.txt", robots, "text/plain")
    assert not get_unread_urls(cli.run("resume", run.directory, "--retry", "--json").expect(0))
    assert unavailable.get_requests("/named")


def test_only_a_declared_sitemap_is_reported_for_a_403_or_an_html_page(cli, new_server):
    declared, forbidden, catch_all = sites = new_server(), new_server(), new_server()
    names = ("sitemap", "maintenance", "index", "empty", "absent")
    declared.add_response("/robots.txt", "".join(f"Sitemap: /{name}.xml\n" for name in names), "text/plain")
    declared.add_response("/empty.xml", make_sitemap(), "text/xml")
    nested_url = declared.add_response("/nested.xml", "Back soon", "text/plain")
    declared.add_response(
        "/index.xml", f"<sitemapindex><sitemap><loc>{nested_url}</loc></sitemap></sitemapindex>"
    )
    expected_urls = {
        nested_url,
        declared.add_response("/sitemap.xml", "Forbidden", status=403),
        declared.add_response("/maintenance.xml", make_page("<h1>Back soon</h1>")),
    }
    forbidden.add_response("/sitemap.xml", "Forbidden", status=403)
    catch_all.add_response(
        "/sitemap.xml", "", status=302, headers={"Location": catch_all.add_response("/home", make_page())}
    )
    run = cli.crawl(
        *(site.add_response("/", make_page()) for site in sites), *NO_BROWSER_OPTIONS, "--json"
    ).expect(3)
    assert get_unread_urls(run) == expected_urls

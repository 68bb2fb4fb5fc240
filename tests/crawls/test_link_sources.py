"""Sitemaps, feeds and PDFs as sources of links."""

import gzip

import pytest

from tests.crawls.test_summary import NO_BROWSER_OPTIONS
from tests.support.command import Run
from tests.support.documents import make_pdf, make_rss, make_urlset
from tests.support.mock_server import make_link_page, make_page


def test_seed_lists_pages_outside_its_directory(cli, new_server):
    site, other_site = new_server(), new_server()
    names = ("nested", "text", "item", "old", "unlisted", "discovered")
    pages = {name: site.add_response(f"/pages/{name}", make_link_page("unlisted")) for name in names}
    off_site_url = other_site.add_response("/page", make_page())
    enclosure = other_site.add_response("/episode.mp3", "ID3", "audio/mpeg")
    urlset = make_urlset({pages["nested"]: "2026-06-01", pages["old"]: "2020", off_site_url: ""})
    child = site.add_response("/child.xml.gz", gzip.compress(urlset.encode()), "application/gzip")
    nested = site.add_response("/nested.xml", make_urlset({child: ""}, "sitemapindex"), "text/xml")
    discovered = site.add_response("/other.xml", make_urlset({pages["discovered"]: ""}), "text/xml")
    site.add_response("/robots.txt", f"Sitemap: {nested}\nSitemap: {discovered}", "text/plain")
    seeds = [
        site.add_response("/lists/index", make_urlset({nested: ""}, "sitemapindex")),  # served as HTML
        site.add_response("/lists/urls.txt", pages["text"], "text/plain"),
        site.add_response("/lists/feed", make_rss(pages["item"], enclosure), "application/rss+xml"),
    ]
    options = ("--sitemap-from", "1 Jan 2026", "--allow-private", "127.0.0.1/32")
    run = cli.crawl(*seeds, *NO_BROWSER_OPTIONS, *options).expect(0)
    assert set(run.pages) == {*seeds, pages["nested"], pages["text"], pages["item"], enclosure}

    assert set(cli.capture(*seeds, *NO_BROWSER_OPTIONS).expect(0).pages) == set(seeds)


@pytest.mark.parametrize("render", ["never", "always"])
def test_linked_feeds_and_pdfs(cli, new_server, render):
    site = new_server()
    files = [site.add_response(f"/site/{name}.txt", name, "text/plain") for name in ("item", "file", "cited")]
    outside_url = site.add_response("/outside", make_page())
    entities = "".join(f"<!ENTITY e{level + 1} '{f'&e{level};' * 10}'>" for level in range(12))
    feed = site.add_response("/site/feed", make_rss(*files[:2]), "application/rss+xml")
    documents = [
        site.add_response("/site/outside.xml", make_rss(outside_url), "text/xml"),
        site.add_response("/site/paper", make_pdf(files[2], outside_url), "application/pdf"),
        site.add_response("/site/damaged.pdf", b"%PDF-1.4 /URI <<", "application/pdf"),
        site.add_response(
            "/site/bomb.xml", f"<!DOCTYPE rss [{entities}]><rss>&e12;{'<a>' * 999}", "text/xml"
        ),
    ]
    markup = make_link_page(*documents) + f"<link rel=alternate type=application/rss+xml href={feed}>"
    seed = site.add_response("/site/", markup)
    run = cli.crawl(seed, "--render", render, "--delay", 0, "--workers", 1).expect(0)
    assert set(run.pages) == {seed, feed, *documents, *files}
    assert [bool(run.pages[url]["notes"]) for url in documents[2:]] == [True, True]


def test_expired_links_fail_and_retry_gets_fresh_ones(cli, new_server):
    site, valid_query = new_server(), "?expires=1900000000"

    def send_file(handler):
        handler.reply("", "application/zip", status=200 if handler.path.endswith(valid_query) else 403)

    paths = [f"/file{index}.zip" for index in range(6)]
    site.routes |= dict.fromkeys(paths, send_file)
    seed = site.add_response("/", make_link_page(*(f"{path}?expires=1600000000" for path in paths)))
    run = cli.crawl(seed, *NO_BROWSER_OPTIONS).expect(3)
    assert [page["outcome"] for page in run.page_results] == ["complete"] + ["failed"] * len(paths)

    site.add_response("/", make_link_page(*(path + valid_query for path in paths)))
    cli.run("resume", run.directory, "--retry").expect(0)
    assert set(Run.from_directory(run.directory).pages) == {
        seed,
        *(site.url(path + valid_query) for path in paths),
    }

import asyncio
import gzip
import io
from datetime import UTC, date, datetime, timedelta

import pytest
from pydantic import ValidationError

from browsercrawl.extract import pdf
from browsercrawl.extract.html import read_html_text
from browsercrawl.extract.sitemap import ListFormat, detect_list_format, read_sitemap
from browsercrawl.settings.model import Settings
from tests.support.documents import make_pdf, make_rss, make_urlset

SITE = "https://site.test/"


def read_entries(source, **settings):
    entries = read_sitemap(io.BytesIO(source.encode()), SITE, period=Settings(**settings).sitemap_period)
    return {entry.url.removeprefix(SITE): entry for entry in entries}


def read_pdf(source):
    result = asyncio.run(pdf.read_pdf(source, SITE + "files/a.pdf"))
    return [link.url for link in result.links], result.notes


@pytest.mark.parametrize(
    "source",
    [
        make_rss("a/page", "a/file?x=1&amp;y=2"),
        f"<rss><channel><item><guid>{SITE}a/page</guid><media:group><media:content url='a/file?x=1&y=2'/>"
        f"</media:group></item><item><guid isPermaLink='false'>{SITE}no</guid></item></channel></rss>",
        "<feed xml:base='/a/'><link rel='self' href='no'/><entry><link href='page'/>"
        "<link rel='enclosure' href='file?x=1&amp;y=2'/><content>text</content></entry></feed>",
        "<rdf:RDF><item><link>a/page</link><enclosure url='a/file?x=1&y=2'/></item></rdf:RDF>",
    ],
    ids=["rss", "permalink", "atom", "rdf"],
)
def test_feed_items_and_enclosures(source):
    assert detect_list_format(source.encode()) is ListFormat.FEED
    is_enclosure = {path: entry.is_enclosure for path, entry in read_entries(source).items()}
    assert is_enclosure == {"a/page": False, "a/file?x=1&y=2": True}


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (b"\xef\xbb\xbf\n<?xml version='1.0'?><!-- <html> --><s:urlset>", ListFormat.SITEMAP),
        (gzip.compress(b"<sitemapindex>", mtime=0), ListFormat.SITEMAP),
        ("<rss>".encode("utf-16"), ListFormat.FEED),
        (b"https://site.test/a\n", ListFormat.TEXT),
        (b"<!doctype html><p><feed>", None),
        (b"\x1f\x8bdamaged", None),
        (b"", None),
    ],
)
def test_format_detection(start, expected):
    assert detect_list_format(start) is expected


def test_only_alternate_links_to_feeds_are_followed():
    markup = (
        "<link rel=Alternate type='application/RSS+xml' href=rss><link rel=alternate type=text/xml+oembed "
        "href=no><link rel='home alternate' type='application/atom+xml' href=atom>"
    )
    assert [link.url for link in read_html_text(markup, SITE).links] == [SITE + "rss", SITE + "atom"]


def test_lastmod_filter_keeps_entries_without_a_valid_date():
    dates = {"old": "2026-04-30", "zone": "2026-04-30T23:00-02:00", "last": "2026-05-31T23:59:59Z"}
    dates |= {"year": "2026", "new": "2026-06-01", "empty": "", "invalid": "0000-00-00"}
    period, expected = {"sitemap_from": "May 2026", "sitemap_to": "2026-05"}, dates.keys() - {"old"}
    assert read_entries(make_urlset(dates), **period).keys() == expected - {"new"}
    assert read_entries(make_urlset(dates, "sitemapindex"), **period).keys() == expected


@pytest.mark.parametrize(
    "value",
    [
        "2026-05-17",
        "17 May 2026",
        "may 17th, 2026",
        "17.5.2026",
        "17/05/2026",
        "5/17/2026",
        date(2026, 5, 17),
    ],
)
def test_date_formats(value):
    assert Settings(sitemap_from=value).sitemap_from == "2026-05-17"


def test_relative_date_is_stored_as_absolute():
    start = Settings(sitemap_from="2 weeks ago").sitemap_period.start
    assert timedelta(days=14) <= datetime.now(UTC) - start <= timedelta(days=15, minutes=1)


@pytest.mark.parametrize(
    ("value", "message"),
    [("03/04/2026", "ambiguous"), ("soon", "not a date"), ("2026-02-30", "not a date"), (2031, "is after")],
)
def test_invalid_dates(value, message):
    with pytest.raises(ValidationError, match=message):
        Settings(sitemap_from=value, sitemap_to=2030)


@pytest.mark.parametrize("password", [None, ""])
def test_pdf_link_annotations(password):
    source = make_pdf("../page#part", "mailto:a@site.test", "www.site.test/b", password=password)
    assert read_pdf(source) == ([SITE + "page", "http://www.site.test/b"], [])


def test_unreadable_pdf_gets_a_note(monkeypatch):
    source = make_pdf(SITE + "a", SITE + "b")
    links, notes = read_pdf(b"%PDF-1.7 /URI " + b"[" * 100_000)
    assert (links, len(notes)) == ([], 1)
    monkeypatch.setattr(pdf, "_MAX_OUTPUT_CHARACTERS", 30)
    assert read_pdf(source) == ([SITE + "a"], notes)
    monkeypatch.setattr(pdf, "MAX_PDF_BYTES", 100)
    assert "built-in limit" in read_pdf(source)[1][0]

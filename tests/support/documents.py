"""Builders for sitemaps, feeds and PDFs."""

import io

from pypdf import PdfWriter
from pypdf.annotations import Link


def make_urlset(lastmod_by_url: dict[str, str], root: str = "urlset") -> str:
    tag = "url" if root == "urlset" else "sitemap"
    entries = (
        f"<{tag}><loc>{url}</loc><lastmod>{lastmod}</lastmod></{tag}>"
        for url, lastmod in lastmod_by_url.items()
    )
    return f"<?xml version='1.0'?><{root}>{''.join(entries)}</{root}>"


def make_rss(link: str, enclosure: str = "") -> str:
    return f"<rss><channel><item><link>{link}</link><enclosure url='{enclosure}'/></item></channel></rss>"


def make_pdf(*references: str, password: str | None = None) -> bytes:
    writer, output = PdfWriter(), io.BytesIO()
    for index, reference in enumerate(references):
        writer.add_blank_page(100, 100)
        writer.add_annotation(index, Link(rect=(0, 0, 9, 9), url=reference))
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(output)
    return output.getvalue()

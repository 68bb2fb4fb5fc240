"""Reads the link graph of a crawl from its frontier."""

from collections.abc import Iterator

from sqlalchemy import select

from browsercrawl.frontier import schema
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.frontier.serialization import decode_links


class LinkReader(FrontierReader):
    def iter_page_links(self) -> Iterator[tuple[str, list[str]]]:
        """Yield each page's URL with the URLs of its stored links."""
        query = select(schema.urls.c.url, schema.links.c.packed).join_from(
            schema.links, schema.urls, schema.links.c.id == schema.urls.c.id
        )
        with self._database.begin_read() as connection:
            for url, packed in connection.execute(query):
                yield url, [link.url for link in decode_links(packed)]

    def list_sitemap_urls(self) -> list[str]:
        return [
            row.url for row in self._fetch_rows(select(schema.urls.c.url).where(schema.urls.c.is_sitemap))
        ]

"""Embeds images as data: URLs up to a size limit, so that the report stays small enough to email."""

import mimetypes
from base64 import b64encode
from urllib.parse import quote

from browsercrawl.storage.directory import CrawlDirectory


def get_relative_url(path: str | None) -> str | None:
    """Convert `path`, relative to the crawl directory, to a URL relative to the report."""
    return path and f"../{quote(path)}"


class ImageEmbedder:
    def __init__(self, directory: CrawlDirectory, max_bytes: int) -> None:
        self._root = directory.path.resolve()
        self._remaining_bytes = max_bytes
        self.linked_count = 0
        """The number of images over the limit, which load only from the crawl directory."""

    def get_image_url(self, path: str | None) -> str | None:
        if not path:
            return None
        if self._remaining_bytes <= 0:
            self.linked_count += 1
            return get_relative_url(path)
        file = (self._root / path).resolve()
        if not (file.is_relative_to(self._root) and file.is_file()):  # paths in a crawl are untrusted
            return None
        data = file.read_bytes()
        self._remaining_bytes -= len(data)
        return f"data:{mimetypes.guess_type(file)[0]};base64,{b64encode(data).decode()}"

"""One job of a batch."""

from dataclasses import dataclass
from pathlib import Path

from browsercrawl.settings.model import Settings
from browsercrawl.util import urls


@dataclass(frozen=True)
class BatchJob:
    source: str  # the list's path and line number, for messages
    directory: Path
    settings: Settings

    @property
    def url(self) -> str:
        return self.settings.seeds[0].url

    @property
    def host(self) -> str:
        return urls.split_url(self.url).authority

    @property
    def is_single_page(self) -> bool:
        settings = self.settings
        return len(settings.seeds) == 1 and (
            not settings.follow_links or settings.max_hops == 0 or settings.max_pages == 1
        )

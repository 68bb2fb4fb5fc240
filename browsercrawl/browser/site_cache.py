"""Per-origin statistics that let later pages skip unproductive controls and unresponsive endpoints."""

from cachetools import FIFOCache

from browsercrawl.browser.templates import PageTemplate, TemplateRegistry
from browsercrawl.util import urls

_MAX_SITES = 200
_MAX_CONTROLS = 2000  # of one site
_CONTROL_PREFIX = "control "  # of the action names in a template
_MAX_ENDPOINTS = 200
_RETEST_INTERVAL_PAGES = 10


class SiteStats:
    def __init__(self, templates: TemplateRegistry | None = None) -> None:
        self.templates = templates or TemplateRegistry()
        self._content_hashes: FIFOCache[tuple[str, int], int] = FIFOCache(_MAX_CONTROLS)
        self._timeout_counts: FIFOCache[str, int] = FIFOCache(_MAX_ENDPOINTS)

    def record_control_result(
        self, template: PageTemplate, signature: int, content_hash: int, *, is_shared: bool
    ) -> None:
        """`content_hash` is 0 if the control revealed nothing.

        A control is unproductive if it revealed the same content on two consecutive pages, or if it
        `is_shared` by the site (in a header, menu or footer) and revealed nothing.
        """
        is_repeated = self._content_hashes.get((template.key, signature)) == content_hash
        self._content_hashes[template.key, signature] = content_hash
        template.record_result(
            f"{_CONTROL_PREFIX}{signature}",
            has_found_new=bool(content_hash) and not is_repeated,
            is_conclusive=is_repeated or is_shared,
        )

    def record_endpoint_results(self, responded: set[str], timed_out: set[str]) -> None:
        for endpoint in responded & self._timeout_counts.keys():
            del self._timeout_counts[endpoint]
        for endpoint in timed_out - responded:
            self._timeout_counts[endpoint] = self._timeout_counts.get(endpoint, 0) + 1

    def is_unresponsive(self, endpoint: str) -> bool:
        """Whether `endpoint` timed out on two pages. It is retested every `_RETEST_INTERVAL_PAGES` pages."""
        timeout_count = self._timeout_counts.get(endpoint, 0)
        return timeout_count >= 2 and timeout_count % _RETEST_INTERVAL_PAGES != 0


def list_unproductive_controls(*templates: PageTemplate) -> list[int]:
    """The signatures of the controls to skip on a page of `templates`."""
    return [
        int(action.removeprefix(_CONTROL_PREFIX))
        for template in templates
        for action in template.list_skipped_actions()
        if action.startswith(_CONTROL_PREFIX)
    ]


class SiteCache:
    def __init__(self) -> None:
        self._sites: FIFOCache[str, SiteStats] = FIFOCache(_MAX_SITES)
        self.templates = TemplateRegistry()

    def get_stats(self, url: str) -> SiteStats:
        origin = urls.split_url(url).origin
        stats = self._sites[origin] = self._sites.get(origin) or SiteStats(self.templates)
        return stats

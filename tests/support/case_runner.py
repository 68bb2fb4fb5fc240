"""Checks a crawl against the expectations of its `CaptureCase`s."""

import gzip
from collections import defaultdict
from functools import cached_property
from urllib.parse import urlsplit

from tests.support.records import list_warc_files


class CaseCrawl:
    """One finished crawl (`run`) of a server that serves many `cases`, by name."""

    def __init__(self, cases, run):
        self.cases = cases
        self.run = run

    @cached_property
    def _payloads_by_path(self):
        payloads = defaultdict(set)
        for record in self.run.records:
            if record.type in ("response", "revisit") and record.http:
                payloads[urlsplit(record.url).path].add(self.run.resolve_payload(record))
        return payloads

    @cached_property
    def _warc_bytes(self):
        return b"".join(gzip.decompress(path.read_bytes()) for path in list_warc_files(self.run.directory))

    def get_entry_url(self, name):
        case = self.cases[name]
        return case.server.url(case.root)

    def get_entry_result(self, name):
        """The line of pages.jsonl for the case's first page."""
        return self.run.pages[self.get_entry_url(name)]

    def assert_captured(self, name):
        """Each expected payload is archived as it was sent, and no forbidden path was requested."""
        case = self.cases[name]
        missing_paths = [
            path for path, payload in case.expected_payloads if payload not in self._payloads_by_path[path]
        ]
        assert not missing_paths, f"not archived with the expected payload: {missing_paths}"
        missing_bytes = [expected for expected in case.expected_bytes if expected not in self._warc_bytes]
        assert not missing_bytes, f"in no WARC record: {missing_bytes}"
        requested_paths = set(case.forbidden) & set(case.server.paths)
        assert not requested_paths, f"forbidden but requested: {requested_paths}"

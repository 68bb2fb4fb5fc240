"""Runs verification from the command line, and prints its progress and result."""

import asyncio
import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Unpack

import click

from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.cli.progress import ProgressReporter, open_progress
from browsercrawl.report.verification import Finding, MissingResource, PageReplay, ReplayStatus, Verification
from browsercrawl.settings.loading import load_settings
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.util.formatting import format_count, truncate_list, truncate_text
from browsercrawl.verify.verifier import VerifyObserver, VerifyOptions, verify_archive

_MAX_LISTED_ITEMS = 50
_MAX_EVIDENCE_LINES = 5


class VerifyProgressObserver(VerifyObserver):
    def __init__(self, progress: ProgressReporter) -> None:
        self._progress = progress

    def on_replay(self, pages: int) -> None:
        self._page_numbers, self._page_count = count(1), pages

    def on_page(self, page: PageReplay) -> None:
        line = f"{next(self._page_numbers)}/{self._page_count} {page.url}  {page.reason}".rstrip()
        if self._progress.is_verbose or page.verdict is ReplayStatus.BAD:
            text = escape_unprintable(truncate_text(line))
            self._progress.print_message(text, page.verdict, url=page.url, verdict=page.verdict)

    def on_explore(self, pages: int) -> None:
        if self._progress.is_verbose:
            self._progress.print_message(f"exploring a sample of {format_count(pages, 'page')}", "info")

    def on_patch(self, pages: int) -> None:
        if self._progress.is_verbose:
            self._progress.print_message(
                f"patching {format_count(pages, 'page')}, to be replayed again", "info"
            )


def load_logging_settings(assignments: Sequence[str]) -> Settings:
    """Load the logging settings from the environment and --set, not from the archive's job.yaml."""
    return load_settings(environ=os.environ, assignments=assignments)


def run_verify(path: Path, *, print_result: bool = True, **options: Unpack[VerifyOptions]) -> Verification:
    with open_progress(load_logging_settings(options.get("assignments", ())), live=False) as progress:
        verification = asyncio.run(verify_archive(path, VerifyProgressObserver(progress), **options))
    if print_result:
        print_verification(verification, path, has_tried_patch=bool(options.get("patch")))
    return verification


def print_verification(verification: Verification, path: Path, *, has_tried_patch: bool = False) -> None:
    lines = _format_verification(verification, path, has_tried_patch=has_tried_patch)
    click.echo("\n".join(escape_unprintable(truncate_text(line)) for line in lines))


def _format_verification(verification: Verification, path: Path, *, has_tried_patch: bool) -> Iterator[str]:
    yield from _format_fixity(verification)
    if path.suffix == ".wacz" and not (verification.fixity.signature or verification.fixity.damaged):
        yield "Not signed"
    yield from _format_replays(verification)
    yield from _format_exploration(verification)
    yield from _format_list(verification.remarks, "")
    has_misses = any(
        page.missing or any(finding.method for finding in page.findings) for page in verification.pages
    )
    is_patchable = has_misses and CrawlDirectory(path).job_file.exists()
    if is_patchable and not (has_tried_patch or verification.needs_resume):
        yield f"To fetch the missing resources: browsercrawl verify {shlex.quote(str(path))} --patch"
    if verification.report:
        yield f"Report: {verification.report}"


def _format_fixity(verification: Verification) -> Iterator[str]:
    fixity = verification.fixity
    entries = "1 index entry" if fixity.index_entries == 1 else f"{fixity.index_entries:,} index entries"
    checked = (
        f"{format_count(fixity.records, 'record')}, {entries}, {format_count(fixity.revisits, 'revisit')}"
    )
    state = f"DAMAGED, {format_count(fixity.damaged, 'error')}" if fixity.damaged else "OK"
    yield f"Fixity: {state} ({checked})"
    yield from _format_list(fixity.damage, "  ", fixity.damaged)
    if fixity.signature:
        yield f"Signed by {fixity.signature}"
    if fixity.signature_details:
        yield from _format_list(list(fixity.signature_details.format_lines()), "  ")


def _format_replays(verification: Verification) -> Iterator[str]:
    pages, bad_pages = verification.pages, verification.bad_pages
    if verification.patched:
        yield f"Patched {format_count(len(verification.patched), 'resource')}:"
        yield from _format_list(verification.patched, "  ")
    if not pages:
        return
    total = verification.pages_in_archive
    page_total = format_count(len(pages), "page") + (
        f" (a sample of {total:,})" if len(pages) < total else ""
    )
    yield f"Replay: {len(pages) - len(bad_pages):,} good, {len(bad_pages):,} bad of {page_total}"
    pages_by_resource: dict[MissingResource, list[str]] = defaultdict(list)
    for page in bad_pages:
        for resource in page.missing:
            pages_by_resource[resource].append(page.url)
    resources = sorted(pages_by_resource.items(), key=lambda item: -len(item[1]))
    for resource, urls in resources[:_MAX_LISTED_ITEMS]:
        yield f"  missing  {resource.method} {resource.url}: {resource.reason}"
        yield from _format_list([f"on {url}" for url in urls], " " * 13)
    if len(resources) > _MAX_LISTED_ITEMS:
        yield f"  and {len(resources) - _MAX_LISTED_ITEMS:,} more missing resources; --json lists them all"
    unlisted_pages = [page for page in bad_pages if page.findings or not page.missing]
    for page in unlisted_pages[:_MAX_LISTED_ITEMS]:
        yield f"  bad      {page.url}: {page.reason}"
        yield from (" " * 13 + line for line in _format_evidence(page))
    if len(unlisted_pages) > _MAX_LISTED_ITEMS:
        yield f"  and {len(unlisted_pages) - _MAX_LISTED_ITEMS:,} more bad pages; --json lists them all"


def _format_evidence(page: PageReplay) -> Iterator[str]:
    if page.findings:
        yield from _format_findings(page.findings)
        return
    yield from (f"lost: {line}" for line in page.lost_lines[:_MAX_EVIDENCE_LINES])
    if page.difference:
        yield f"picture: {page.difference}"


def _format_findings(findings: list[Finding]) -> Iterator[str]:
    by_action = defaultdict(list)
    for finding in findings:
        by_action[f"{finding.action} ({finding.device})"].append(finding)
    for action, group in list(by_action.items())[:_MAX_EVIDENCE_LINES]:
        lines = [finding.evidence for finding in group]
        lines += [f"lost: {line}" for finding in group for line in finding.lost_lines]
        yield action
        yield from (f"  {line}" for line in truncate_list(_MAX_EVIDENCE_LINES, lines))
        if group[0].screenshot:
            yield f"  picture: {group[0].screenshot}"
    if len(by_action) > _MAX_EVIDENCE_LINES:
        yield f"and {format_count(len(by_action) - _MAX_EVIDENCE_LINES, 'more action')}"


def _format_exploration(verification: Verification) -> Iterator[str]:
    if verification.coverage:
        yield f"Explored: {verification.coverage.format_summary()}"
    if pages := [page for page in verification.pages if page.uncapturable]:
        yield f"Beyond what a crawl can capture, on {format_count(len(pages), 'page')} (not failures):"
    for page in pages[:_MAX_EVIDENCE_LINES]:
        yield f"  {page.url}"
        yield from (f"    {line}" for line in _format_findings(page.uncapturable))


def _format_list(lines: list[str], indent: str, total: int = 0) -> Iterator[str]:
    yield from (indent + line for line in lines[:_MAX_LISTED_ITEMS])
    if (unlisted_count := max(total, len(lines)) - _MAX_LISTED_ITEMS) > 0:
        yield f"{indent}and {unlisted_count:,} more"

"""Runs a verification: fixity check, replay and patch rounds, then saves the results."""

import asyncio
import os
import random
import shlex
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

from browsercrawl.archive.repair import rebuild_index
from browsercrawl.archive.stores import CollectionStore
from browsercrawl.errors import UsageError
from browsercrawl.report.verification import (
    Coverage,
    PageReplay,
    Verification,
    read_verification,
    write_verification,
)
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory, acquire_directory_lock
from browsercrawl.storage.files import wrap_read_errors, wrap_write_errors
from browsercrawl.util.dates import format_date
from browsercrawl.util.formatting import format_count, truncate_list
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.fixity import FixityCheck
from browsercrawl.verify.replay_index import RecoveredStore, ReplayIndex
from browsercrawl.wacz.package import get_outdated_wacz_warnings

if TYPE_CHECKING:
    from browsercrawl.browser.pool import NewBrowser
    from browsercrawl.verify.evaluation import ResultCollector
    from browsercrawl.verify.journey import ReplayEngine
    from browsercrawl.verify.patch import Patcher
    from browsercrawl.verify.replayer import Replayer
    from browsercrawl.verify.replayweb_engine import ViewerFiles


MAX_PATCH_ROUNDS = 10  # a patched script may load further missing resources
_MAX_TIME_RATIO = 1.7  # to the crawl's time; the rest of a factor of 2 is for the journeys that are under way
_MAX_EXPLORATION_SECONDS = 600


class VerifyObserver:
    """Receives progress events. `on_page` is called on worker threads."""

    def on_replay(self, pages: int) -> None:
        """Called before the replay of this number of `pages`."""

    def on_page(self, page: PageReplay) -> None:
        """Called with the result of each page."""

    def on_explore(self, pages: int) -> None:
        """Called before the reader explores a sample of this number of `pages`."""

    def on_patch(self, pages: int) -> None:
        """Called before the missing resources of this number of `pages` are fetched."""


class LaunchOptions(TypedDict, total=False):
    browser: Path | None
    assignments: Sequence[str]


class VerifyOptions(LaunchOptions, total=False):
    sample: int | None
    fixity_only: bool
    trusted_roots: Sequence[Path]
    explore: float | None
    engine: Literal["builtin", "replayweb"]
    viewer: Path | None
    patch: bool
    patch_flags: Mapping[str, object]
    new_browser: NewBrowser


def get_launch_options(settings: Settings) -> LaunchOptions:
    """Reuses the Chromium options of a crawl that has just run locally, which are known to work."""
    logging = [f"log_level={settings.log_level}", f"log_format={settings.log_format}"]
    return {"browser": settings.browser, "assignments": [f"page.sandbox={settings.page.sandbox}", *logging]}


async def verify_archive(
    path: Path, observer: VerifyObserver | None = None, **options: Unpack[VerifyOptions]
) -> Verification:
    """Verify a crawl directory or a WACZ. Saves the results and a new report if `path` is writable."""
    with wrap_read_errors(path):
        directory = ReplayIndex(path).directory
    if options.get("patch") and directory is None:
        raise UsageError(
            f"--patch needs a crawl directory, not {path}. Patch the crawl, then export it again."
        )
    output_directory = directory if options.get("patch") or os.access(path, os.W_OK) else None
    with acquire_directory_lock(output_directory) if output_directory else nullcontext():
        result = await _Verifier(path, output_directory, options, observer or VerifyObserver()).run()
        if output_directory:
            from browsercrawl.report.html_report import write_report

            write_verification(
                output_directory,
                _merge_previous_replays(result, output_directory) if options.get("fixity_only") else result,
            )
            result.report = str(await asyncio.to_thread(write_report, output_directory))
    return result


def _merge_previous_replays(result: Verification, directory: CrawlDirectory) -> Verification:
    """Keeps the previous page results, so that `--fixity-only` does not remove them from the report."""
    previous = read_verification(directory)
    if not (previous and previous.pages):
        return result
    return replace(
        result,
        pages=previous.pages,
        coverage=previous.coverage,
        replayed=previous.replayed or previous.ts,
        outdated=previous.outdated,
    )


class _Verifier:
    def __init__(
        self,
        path: Path,
        output_directory: CrawlDirectory | None,
        options: VerifyOptions,
        observer: VerifyObserver,
    ) -> None:
        self._path, self._output_directory = path, output_directory
        self._options, self._observer = options, observer
        self._launch_arguments = options.get("browser"), options.get("assignments", ())
        self._messages: list[str] = []
        self._patched_urls: list[str] = []
        self._coverage: Coverage | None = None
        self._start_time = monotonic()

    async def run(self) -> Verification:
        started = format_date(datetime.now(UTC))
        await self._check_fixity()
        pages = await asyncio.to_thread(list, CapturedPage.iter_pages(self._replay_index))
        results = [] if self._options.get("fixity_only") else await self._replay_pages(pages)
        if withheld := truncate_list(10, sorted(self._fixity.withheld_urls)):
            self._messages.append(f"The package withholds records that hold a secret: {', '.join(withheld)}")
        if count := self._fixity.external_revisit_count:
            self._messages.append(
                f"Not checked: the originals of {format_count(count, 'revisit')}, which are in other files. "
                "Verify a directory that holds them all."
            )
        if count := self._fixity.unchecked_count:
            self._messages.append(f"Not checked: {format_count(count, 'record')} with an unsupported digest.")
        if directory := self._replay_index.directory:
            self._messages += get_outdated_wacz_warnings(directory)
        if resume_hint := await asyncio.to_thread(self._get_resume_hint):
            self._messages.append(resume_hint)
        elif not self._fixity.is_index_valid:
            self._messages.append("`browsercrawl verify --patch` rebuilds index.cdxj from the valid records.")
        seconds = round(monotonic() - self._start_time, 2)
        values = self._fixity.result, results, len(pages), self._patched_urls, self._messages
        return Verification(
            started, *values, seconds, needs_resume=bool(resume_hint), coverage=self._coverage
        )

    def _get_resume_hint(self) -> str | None:
        """Only `resume` can restore screenshots and text, or close open files."""
        resume = f"`browsercrawl resume {shlex.quote(str(self._path))}`"
        if self._fixity.open_file_names:
            return f"The crawl was interrupted and left WARC files open. {resume} closes them."
        if self._fixity.needs_resume():
            return f"A WARC file was truncated or deleted. {resume} captures the lost pages again."
        return None

    async def _check_fixity(self) -> None:
        with wrap_read_errors(self._path):
            self._replay_index = ReplayIndex(self._path)
            self._fixity = FixityCheck(self._replay_index, self._options.get("trusted_roots", ()))
            await asyncio.to_thread(self._fixity.run)

    async def _replay_pages(self, pages: list[CapturedPage]) -> list[PageReplay]:
        from browsercrawl.verify.evaluation import ResultCollector
        from browsercrawl.verify.replay_settings import load_replay_settings, load_saved_login
        from browsercrawl.verify.replayer import open_replayer
        from browsercrawl.verify.replayweb_engine import load_viewer_files

        options = self._options
        settings = load_replay_settings(self._replay_index, *self._launch_arguments)
        viewer_files = None
        if options.get("engine") == "replayweb":
            viewer_files = await asyncio.to_thread(load_viewer_files, options.get("viewer"))
        patcher = await self._prepare_patch() if options.get("patch") else None
        if not pages:
            self._messages.append("The archive lists no captured pages, so none were replayed.")
            return []
        if isinstance(self._replay_index.original_store, CollectionStore):
            self._messages.append(
                "Each crawl in this directory has its own settings. To replay one, verify its directory."
            )
            return []
        all_pages = pages
        if (sample := options.get("sample")) and sample < len(pages):
            pages = random.Random(0).sample(pages, sample)
        if login := load_saved_login(settings):
            self._messages.append(
                "The pages were replayed with the job's saved login, which is not archived."
            )
        collector = ResultCollector(self._output_directory, self._observer.on_page)
        async with open_replayer(settings, login, options.get("new_browser")) as replayer:
            self._observer.on_replay(len(pages))
            await replayer.replay_pages(self._replay_index, pages, collector.add_evaluation)
            if patcher and collector.incomplete_pages:
                await self._run_patch_rounds(patcher, replayer, collector)
            if options.get("explore") != 0 and (patcher or not viewer_files):
                await self._explore_pages(replayer, settings, all_pages, pages, patcher, collector)
        if patcher and patcher.has_fetched:
            await self._finish_patch(patcher, pages, collector)
        if viewer_files:
            await self._check_in_replayweb(viewer_files, settings, all_pages, pages, collector)
        collector.remove_stale_images()
        return collector.list_by_severity()

    async def _prepare_patch(self) -> Patcher:
        """Runs before the replay, so that an invalid job fails immediately."""
        from browsercrawl.crawl.crawler import Job
        from browsercrawl.verify.patch import Patcher
        from browsercrawl.verify.replay_settings import load_patch_settings

        assert self._output_directory
        job = Job(
            load_patch_settings(
                self._output_directory, *self._launch_arguments, self._options.get("patch_flags", {})
            )
        )
        if resume_hint := await asyncio.to_thread(self._get_resume_hint):
            if self._fixity.open_file_names:
                raise UsageError(f"{resume_hint} Run that before --patch.")
            self._messages.append(resume_hint)
        if self._fixity.result.damaged and not self._fixity.is_index_valid:
            with wrap_write_errors(self._output_directory.index_file):
                await asyncio.to_thread(
                    rebuild_index,
                    self._output_directory,
                    RecoveredStore(self._replay_index.original_store).iter_index_lines(),
                )
            self._messages.append("The index did not match the WARC files, and was rebuilt.")
            await self._check_fixity()
        return Patcher(job, self._messages.append)

    async def _run_patch_rounds(
        self, patcher: Patcher, replayer: Replayer, collector: ResultCollector
    ) -> None:
        assert self._output_directory
        for _ in range(MAX_PATCH_ROUNDS):
            incomplete_pages = [
                (page, misses)
                for page, misses in collector.incomplete_pages.values()
                if any(map(patcher.can_fetch, misses))
            ]
            if not incomplete_pages:
                break
            self._observer.on_patch(len(incomplete_pages))
            await patcher.patch_pages(incomplete_pages)
            self._replay_index = ReplayIndex(self._path)
            self._observer.on_replay(len(incomplete_pages))
            await replayer.replay_pages(
                self._replay_index, [page for page, _ in incomplete_pages], collector.add_evaluation
            )

    async def _explore_pages(
        self,
        engine: ReplayEngine,
        settings: Settings,
        all_pages: list[CapturedPage],
        pages: list[CapturedPage],
        patcher: Patcher | None,
        collector: ResultCollector,
    ) -> None:
        """Explores `pages`, whose links may lead to `all_pages`. A `patcher` fetches the misses."""
        from browsercrawl.verify.crawl_boundary import open_crawl_boundary
        from browsercrawl.verify.exploration import Explorer
        from browsercrawl.verify.finding_report import report_findings

        # Without a patch, a page that has failed already would only use up time.
        good_urls = collector.list_good_urls()
        pages = [page for page in pages if page.is_html and (patcher or page.url in good_urls)]
        if not pages:
            return
        self._observer.on_explore(len(pages))
        explorer = Explorer(engine, settings, is_patching=bool(patcher))
        await explorer.select_pages([page.copy_with_index(self._replay_index) for page in pages])
        for round_index in range(MAX_PATCH_ROUNDS + 1):
            with open_crawl_boundary(self._replay_index, settings, all_pages) as boundary:
                timeout = self._get_exploration_timeout(boundary.crawl_seconds) if not round_index else None
                await explorer.explore_pages(self._replay_index, boundary, timeout)
            if not patcher or round_index == MAX_PATCH_ROUNDS:
                break
            incomplete_pages = [
                (page, misses)
                for page, misses in explorer.list_patchable_misses()
                if any(map(patcher.can_fetch, misses))
            ]
            if not incomplete_pages:
                break
            new_urls = {
                miss.url for _, misses in incomplete_pages for miss in filter(patcher.can_fetch, misses)
            }
            self._observer.on_patch(len(incomplete_pages))
            await patcher.patch_pages(incomplete_pages)
            self._replay_index = ReplayIndex(self._path)
            explorer.schedule_retries(new_urls)
        await asyncio.to_thread(report_findings, explorer.iter_results(), collector)
        self._coverage = explorer.get_coverage()

    async def _check_in_replayweb(
        self,
        viewer_files: ViewerFiles,
        settings: Settings,
        all_pages: list[CapturedPage],
        pages: list[CapturedPage],
        collector: ResultCollector,
    ) -> None:
        from browsercrawl.verify.replayweb_engine import check_pages_in_replayweb

        good_urls, timeout = collector.list_good_urls(), self._options.get("explore")
        pages = [
            page.copy_with_index(self._replay_index)
            for page in pages
            if page.is_html and page.url in good_urls
        ]
        self._observer.on_explore(len(pages))
        self._coverage, message = await check_pages_in_replayweb(
            self._replay_index,
            settings,
            viewer_files,
            all_pages=all_pages,
            pages=pages,
            collector=collector,
            timeout=_MAX_EXPLORATION_SECONDS if timeout is None else timeout,
        )
        self._messages.append(message)

    def _get_exploration_timeout(self, crawl_seconds: float) -> float | None:
        """`crawl_seconds` is 0 if it is unknown. The replay has then taken about as long."""
        if self._options.get("explore") or self._options.get("patch"):
            return self._options.get("explore")
        elapsed = monotonic() - self._start_time
        return min(_MAX_TIME_RATIO * (crawl_seconds or elapsed) - elapsed, _MAX_EXPLORATION_SECONDS)

    async def _finish_patch(
        self, patcher: Patcher, pages: list[CapturedPage], collector: ResultCollector
    ) -> None:
        from browsercrawl.verify.outcomes import list_completed_urls, mark_pages_complete

        self._patched_urls = sorted(patcher.fetched_urls)
        patched_pages = (
            page.copy_with_index(self._replay_index)
            for page in pages
            if page.url not in collector.incomplete_pages
        )
        if completed_urls := await asyncio.to_thread(list_completed_urls, patched_pages):
            await mark_pages_complete(patcher.job, set(completed_urls))
            self._messages.append(f"The patch completed {format_count(len(completed_urls), 'partial page')}.")
        await self._check_fixity()

"""Produces the text diff and the screenshot diff of a changed page."""

import difflib
import hashlib
from itertools import groupby
from pathlib import Path

from browsercrawl.archive.reader import Archive
from browsercrawl.archive.secret_filter import get_secret_filter
from browsercrawl.curate.appearance import diff_screenshots
from browsercrawl.curate.changes import Change, find_text_capture, read_page_text
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import atomic_write, wrap_write_errors

MAX_COMPARED_LINES = 20_000  # difflib's time can be quadratic in the line count
MAX_COMPARISONS = 5_000_000  # difflib rescans the lines for each changed section


def make_text_diff(old: Archive, change: Change) -> str:
    """Return a unified diff, or an empty string if the text is unchanged or unavailable."""
    last_archive = next(
        (archive for archive in (old, *old.ancestors) if find_text_capture(archive, change.url)), old
    )
    old_text = read_page_text(get_secret_filter(last_archive), change.url)
    if old_text is None or change.text is None:
        return ""
    old_lines, new_lines = (
        [line for line in text.splitlines() if line.strip()] for text in (old_text, change.text)
    )
    old_set, new_set = set(old_lines), set(new_lines)
    length = max(len(old_lines), len(new_lines))
    run_count = max(_count_changed_runs(new_set, old_lines), _count_changed_runs(old_set, new_lines))
    if length <= MAX_COMPARED_LINES and length * run_count <= MAX_COMPARISONS:
        return "\n".join(difflib.unified_diff(old_lines, new_lines, "before", "after", n=1, lineterm=""))
    removed = [f"-{line}" for line in old_lines if line not in new_set]
    return "\n".join(removed + [f"+{line}" for line in new_lines if line not in old_set])


def _count_changed_runs(other_lines: set[str], lines: list[str]) -> int:
    return sum(not is_known for is_known, _ in groupby(lines, other_lines.__contains__))


def save_screenshot_diff(old: Archive, new: Archive, url: str, output_directory: Path) -> Path | None:
    difference = diff_screenshots(old, new, url)
    if difference is None or not difference.changed_fraction:
        return None
    path = output_directory / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.png"
    private = any(CrawlDirectory(archive.path).is_private for archive in (old, new))
    with wrap_write_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, private=private) as file:
            difference.render_side_by_side().save(file, "PNG", compress_level=1)
    return path

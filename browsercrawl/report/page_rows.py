"""Serializes pages as the JSON rows that report.js displays."""

from browsercrawl.model import PageResult, UnexploredControls
from browsercrawl.policy.unexplored import describe_reason
from browsercrawl.report.image_embedder import ImageEmbedder, get_relative_url
from browsercrawl.report.verification import PageReplay
from browsercrawl.util.formatting import truncate_list, truncate_text

_MAX_LISTED_ITEMS = 10


def build_page_row(
    page: PageResult, replay: PageReplay | None, thumbnails: ImageEmbedder
) -> dict[str, object]:
    """Empty values are omitted, which halves the size of a large report."""
    row = {
        "url": page.url,
        "title": page.title,
        "ts": page.ts,
        "status": page.status,
        "outcome": page.outcome,
        "reason": page.reason,
        "type": page.media_type,
        "via": page.via,
        "redirect": page.redirect,
        "notes": _truncate_lines(page.notes),
        "unexplored": [*map(_format_unexplored, page.unexplored)],
        "screenshot": get_relative_url(page.screenshot),
        "text": get_relative_url(page.text),
        "pdf": get_relative_url(page.pdf),
        "replay": replay and replay.verdict,
        "replayReason": replay and replay.reason,
        "missing": replay
        and _truncate_lines(
            [f"{resource.url}: {resource.reason}" for resource in replay.missing]
            + [f"{finding.action}: {finding.evidence}" for finding in replay.findings]
        ),
    }
    row = {name: truncate_text(value) if isinstance(value, str) else value for name, value in row.items()}
    row["thumbnail"] = thumbnails.get_image_url(page.thumbnail)
    return {name: value for name, value in row.items() if value}


def _format_unexplored(group: UnexploredControls) -> str:
    return truncate_text(
        f"{describe_reason(group['code'])} ({group['count']:,}): {', '.join(group['labels'])}"
    )


def _truncate_lines(lines: list[str]) -> list[str]:
    return [*map(truncate_text, truncate_list(_MAX_LISTED_ITEMS, lines))]

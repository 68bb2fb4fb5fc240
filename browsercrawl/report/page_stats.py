"""Page statistics for the report: incomplete pages by cause, and pages visited over time."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from browsercrawl.model import Outcome, PageResult
from browsercrawl.util.dates import parse_date

_TIMELINE_STEPS = 48
_RESOURCE_URL_PREFIX = re.compile(r"(?:https?|wss?)://\S+: ")


@dataclass
class ProblemGroup:
    outcome: Outcome
    cause: str
    pages: list[PageResult]


def group_incomplete_pages(pages: list[PageResult]) -> list[ProblemGroup]:
    """Group the incomplete pages by their first cause, largest group first."""
    groups: defaultdict[tuple[Outcome, str], list[PageResult]] = defaultdict(list)
    for page in pages:
        if page.outcome is not Outcome.COMPLETE:
            cause = _RESOURCE_URL_PREFIX.sub("a resource: ", page.reason.partition("; ")[0])
            groups[page.outcome, cause].append(page)
    return sorted(
        (ProblemGroup(*key, group) for key, group in groups.items()), key=lambda problem: -len(problem.pages)
    )


@dataclass
class Timeline:
    start_time: datetime
    end_time: datetime
    steps: list[tuple[datetime, Counter[Outcome]]]
    """Cumulative page counts at evenly spaced times."""


def build_timeline(pages: list[PageResult]) -> Timeline | None:
    if not pages:
        return None
    times = [parse_date(page.ts) for page in pages]
    start_time, end_time = min(times), max(times)
    span = end_time - start_time
    counts_by_step: list[Counter[Outcome]] = [Counter() for _ in range(_TIMELINE_STEPS)]
    for time, page in zip(times, pages, strict=True):
        counts_by_step[
            min(int((time - start_time) / span * _TIMELINE_STEPS), _TIMELINE_STEPS - 1) if span else 0
        ][page.outcome] += 1
    cumulative_counts: Counter[Outcome] = Counter()
    steps = []
    for number, counts in enumerate(counts_by_step, 1):
        cumulative_counts += counts
        steps.append((start_time + span * number / _TIMELINE_STEPS, cumulative_counts.copy()))
    return Timeline(start_time, end_time, steps)

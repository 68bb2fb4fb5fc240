"""Groups and counts the controls that were not explored."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from browsercrawl.model import PageResult, UnexploredControls, UnexploredReason

_MAX_LABELS = 20  # of one reason on one page
_DESCRIPTIONS: dict[str, str] = {
    UnexploredReason.FREE_TEXT: "takes free text",
    UnexploredReason.BUDGET: "a budget for clicks or combinations was used up",
    UnexploredReason.TIMEOUT: "the time for clicking ran out",
    UnexploredReason.BLOCKED_WRITE: "its write request was blocked",
    UnexploredReason.UNSAFE: "could change the site",
    UnexploredReason.LOGGED_IN: "not known to only show content, in a logged-in crawl",
    UnexploredReason.REMOVED: "the page removed it",
}


def group_unexplored(controls: Iterable[tuple[str, str]]) -> list[UnexploredControls]:
    """`controls` has the reason and the label of each control."""
    labels_by_code: defaultdict[str, list[str]] = defaultdict(list)
    for code, label in controls:
        labels_by_code[code].append(label)
    return [
        {"code": code, "count": len(labels), "labels": [*dict.fromkeys(filter(None, labels))][:_MAX_LABELS]}
        for code, labels in labels_by_code.items()
    ]


def add_unexplored_counts(counts: dict[str, int], page: PageResult) -> None:
    for group in page.unexplored:
        counts[group["code"]] = counts.get(group["code"], 0) + group["count"]


def describe_reason(code: str) -> str:
    return _DESCRIPTIONS.get(code, code)


def describe_counts(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    """The description and the count of each reason, most frequent first."""
    return [(describe_reason(code), count) for code, count in Counter(counts).most_common()]

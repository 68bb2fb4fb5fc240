"""Text and screenshot differences between a capture and its replays, excluding variable content."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from operator import or_

from PIL import Image, ImageChops, ImageFilter

from browsercrawl.util.image_diff import ImageDiff

# Thai, Lao, Japanese and Chinese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")
_TAG = re.compile(r"<[^<>]*>")  # an HTML parser would omit the text in shadow roots
_MAX_REPORTED_LINES, _MAX_LINE_LENGTH = 10, 300
_LEADING_WORD_COUNT, _MIN_ABSENT_WORDS, _MIN_ABSENT_FRACTION = 30, 4, 0.9
_CELL_SIZE = 32  # pixels; variable content is compared by cell because its position shifts


@dataclass(frozen=True)
class TextLoss:
    word_count: int
    fraction: float
    lines: list[str]


def compute_text_loss(capture: str, replays: list[str], candidate_words: Set[str] | None = None) -> TextLoss:
    """Count the words that no replay has, ignoring order. If given, only `candidate_words` can count."""
    if capture in replays:
        return TextLoss(0, 0.0, [])
    captured, *replayed = ([line.strip() for line in text.splitlines()] for text in (capture, *replays))
    common = set(captured).intersection(*replayed)
    gaps = [_group_uncommon_lines(lines, common) for lines in replayed]
    varying = [
        line
        for anchor, lines in _group_uncommon_lines(captured, common).items()
        if _is_variable_section(lines, [replay_gaps[anchor] for replay_gaps in gaps])
        for line in lines
    ]
    replayed_words: Counter[str] = Counter()
    for lines in replayed:
        replayed_words |= _count_words(lines)
    words = _count_words(captured)
    lost = words - _count_words(varying) - replayed_words
    if candidate_words is not None:
        lost = Counter({word: count for word, count in lost.items() if word.casefold() in candidate_words})
    missing_lines = set(captured).difference(varying, *replayed)
    lost_words = {word.casefold() for word in lost}
    # If every line occurs in a replay, some occur less often there.
    lines = _list_lines_with_words([line for line in captured if line in missing_lines], lost_words)
    lines = lines or _list_lines_with_words(list(dict.fromkeys(captured)), lost_words)
    return TextLoss(lost.total(), lost.total() / max(words.total(), 1), lines)


def find_missing_dom_words(captured_dom: str, replayed_doms: list[str]) -> Set[str]:
    """The case-folded words, visible or hidden, that occur less often in every replayed DOM."""
    captured, *replayed = (
        _count_words([html.unescape(_TAG.sub(" ", dom)).casefold()]) for dom in (captured_dom, *replayed_doms)
    )
    return (captured - reduce(or_, replayed)).keys()


def find_absent_content(captured: str, shared: str, shown: str) -> list[str]:
    """The first lines of `captured`, if `shown` has almost none of the first words that `shared` lacks."""
    shared_words, shown_words = (set(_WORD.findall(text.casefold())) for text in (shared, shown))
    words = [word for word in dict.fromkeys(_WORD.findall(captured.casefold())) if word not in shared_words]
    # Later words may have been added by scrolling or clicks.
    expected = set(words[:_LEADING_WORD_COUNT])
    absent = expected - shown_words
    if len(absent) < _MIN_ABSENT_WORDS or len(absent) < _MIN_ABSENT_FRACTION * len(expected):
        return []
    return _list_lines_with_words(captured.splitlines(), absent)


def _list_lines_with_words(lines: list[str], words: Set[str]) -> list[str]:
    """`words` are case-folded."""
    matching = (line for line in lines if not words.isdisjoint(_WORD.findall(line.casefold())))
    return [line.strip()[:_MAX_LINE_LENGTH] for line in islice(matching, _MAX_REPORTED_LINES)]


def _count_words(lines: Iterable[str]) -> Counter[str]:
    return Counter(_WORD.findall("\n".join(lines)))


def _group_uncommon_lines(lines: list[str], common: set[str]) -> defaultdict[str, list[str]]:
    """Group the lines that are not in `common` by the last preceding line that is."""
    gaps, anchor = defaultdict(list), ""
    for line in filter(None, lines):
        if line in common:
            anchor = line
        else:
            gaps[anchor].append(line)
    return gaps


def _is_variable_section(captured: list[str], replayed: list[list[str]]) -> bool:
    """Whether the replays differ in this section, with a length comparable to the captured one."""
    max_word_count = 3 * max(_count_words(lines).total() for lines in replayed) + 30
    return replayed[0] != replayed[-1] and _count_words(captured).total() <= max_word_count


def compute_stable_difference(difference: ImageDiff, variation: ImageDiff) -> float:
    """The fraction of pixels that are in `difference`, excluding `variation` between two replays."""
    size = difference.mask.size
    cells = variation.mask.convert("F").reduce(_CELL_SIZE).point(lambda level: level * _CELL_SIZE**2)
    varying = cells.convert("L").point(lambda level: level and 255).filter(ImageFilter.MaxFilter(3))
    stable_mask = ImageChops.subtract(difference.mask, varying.resize(size, Image.Resampling.NEAREST))
    # Moving content had a third position in the capture, so subtract its area once more.
    return max(stable_mask.histogram()[255] / (size[0] * size[1]) - variation.changed_fraction, 0)

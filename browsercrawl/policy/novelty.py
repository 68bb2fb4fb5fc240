"""Measures what a page adds to the content that the crawl has already seen."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple
from zlib import crc32

from browsercrawl.model import Exchange, Outcome, PageResult, Rendering
from browsercrawl.policy.software import detect_software
from browsercrawl.policy.trap_patterns import MONTH_NAME, TOKEN, UrlShape, get_url_shape
from browsercrawl.util import urls

_MAX_TEXT_LENGTH = 200_000
_MIN_NEW_NUMBERS = 4  # fewer may be a visitor counter or a result count
_MAX_DATE_PART = 53  # the number of a day, a week or a month

_CLAUSE_END = re.compile(r"\n|[.!?;|] |[。！？]")
_TIME = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?")
# Timestamps and rendering times, but not dates such as 9.3.2029.
_MEASUREMENT = re.compile(r"\d{9,}|(?<![\d.])0\.\d{3,}|\d[\d.]{0,8} ?ms\b")
_WORD = re.compile(r"[^\W\d_]+")
_NUMBER = re.compile(r"\d{1,18}")
_YEAR = re.compile(r"(?<!\d)[12]\d{3}(?!\d)")
_CALENDAR_WORD = re.compile(rf"{MONTH_NAME}|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?")
_MEDIA_FILE = re.compile(r"\.(?:jpe?g|png|gif|webp|avif|svg|tiff?|jp2|mp[34]|m4[av]|webm|og[agv]|pdf)$", re.I)
_GENERATED_MEDIA_TYPE = re.compile(r"text/|.*(?:json|xml)")


class Novelty(IntEnum):
    """The most significant thing that is new on a page. The values are stored."""

    DUPLICATE = 0
    ARRANGEMENT = 1  # known text in another selection, or with the values of its URL or with dates
    TOKEN = 2  # a generated value, which may be an identifier or a nonce
    NUMBER = 3
    CONTENT = 4  # words or files


@dataclass(frozen=True)
class PageContent:
    text: str = ""
    labels: Collection[str] = ()  # of the links
    media_urls: Collection[str] = ()
    media_digests: Collection[str] = ()  # of files that only a query identifies
    file_type: str = ""  # the media type, if the URL is a file rather than a page
    software: str | None = None
    is_error: bool = False

    @property
    def is_generated_file(self) -> bool:
        """Whether it may be a feed or an export, which a site can offer for each of endless pages."""
        return _GENERATED_MEDIA_TYPE.match(self.file_type) is not None


def collect_page_content(
    page: PageResult, document: Exchange | None, rendering: Rendering | None, subresources: Iterable[Exchange]
) -> PageContent | None:
    """None if the fetch says nothing about the page's pattern, as with a failure or a block."""
    if document is None or page.outcome not in (Outcome.COMPLETE, Outcome.PARTIAL):
        return None
    if rendering is None:
        return (
            PageContent(file_type=document.media_type)
            if document.status == 200 and not document.is_html
            else None
        )
    media = [
        exchange
        for exchange in subresources
        if exchange.status in (200, 206) and exchange.media_type.startswith(("image/", "video/", "audio/"))
    ]
    file_urls = (url.partition("?")[0] for url in (*rendering.embeds, *rendering.loaded))
    return PageContent(
        rendering.text,
        {anchor.label for anchor in rendering.anchors},
        {*filter(_MEDIA_FILE.search, file_urls), *(item.url for item in media if "?" not in item.url)},
        # A query with a token or a timestamp marks a beacon or a CAPTCHA.
        {item.digest for item in media if item.digest and "?" in item.url and not _is_volatile(item.url)},
        software=detect_software(rendering),
        is_error=(document.status or 0) >= 400,
    )


def _is_volatile(url: str) -> bool:
    query = urls.split_url(url).query
    return bool(TOKEN.search(query) or _MEASUREMENT.search(query))


def hash_text(text: str) -> int:
    """A collision only hides one clause of one page, so 32 bits are enough."""
    return crc32(text.encode(errors="replace"))


class Measurement(NamedTuple):
    novelty: Novelty
    signature: int | None  # the hash that best identifies the page's own text
    hashes: set[int]  # of all that the page contains


def measure_novelty(
    url: str, content: PageContent, link_urls: Iterable[str], is_known: Callable[[int], bool]
) -> Measurement:
    """`is_known` tells whether an earlier page had a hash. Hashes are specific to the origin of `url`."""
    shape = get_url_shape(url)
    hashes: set[int] = set()

    def find_new(namespace: str, items: Iterable[str]) -> dict[int, str]:
        prefix = f"{shape.origin} {namespace} "
        hashed_items = {hash_text(prefix + item): item for item in items}
        hashes.update(hashed_items)
        return {key: item for key, item in hashed_items.items() if not is_known(key)}

    text, tokens = _extract_tokens(content.text[:_MAX_TEXT_LENGTH])
    new_clauses = find_new("clause", filter(None, map(str.strip, _CLAUSE_END.split(text))))
    is_new_page = bool(find_new("page", [str(sum(hashes))]))
    if tokens:  # a page may show its session ID
        tokens -= set(TOKEN.findall(" ".join([url, *link_urls])))
        tokens -= shape.numbers
    new_tokens = find_new("token", tokens)

    url_words = set(_WORD.findall(shape.target.lower()))
    new_labels = find_new("label", content.labels).values()
    label_words = (
        word
        for label in new_labels
        if len(words := _find_words(TOKEN.sub("", label), url_words)) > 2 * shape.is_dated
        for word in words
    )
    has_content = bool(find_new("word", label_words))
    has_content |= bool(find_new("file", (*_select_media_urls(shape, content), *content.media_digests)))

    # Links are compared above, one by one. A listing has them in ever new combinations.
    labels = " ".join(content.labels).lower() if new_clauses else ""
    ignored_words = url_words.union(_WORD.findall(labels))
    url_numbers = {int(number) + step for number in _NUMBER.findall(shape.target) for step in (-1, 0, 1)}
    ignored_numbers = url_numbers.union(map(int, _NUMBER.findall(labels)))
    new_number_count, signature = 0, next(iter(new_tokens), None)
    for key, clause in sorted(new_clauses.items(), key=lambda item: -len(item[1])):
        words, has_year = _find_words(clause, ignored_words), bool(_YEAR.search(clause))
        is_date = shape.is_dated and has_year and len(words) <= 2  # in any language
        context = "" if is_date else " ".join(sorted(words))
        numbers = set(map(int, _NUMBER.findall(_YEAR.sub("", clause)))) - ignored_numbers
        if has_year or shape.is_dated:
            numbers = {number for number in numbers if number > _MAX_DATE_PART}
        new_number_count += len(find_new("number", (f"{context} {number}" for number in numbers)))
        if context and find_new("words", [context]):
            return Measurement(Novelty.CONTENT, key, hashes)
        if new_number_count and signature is None:
            signature = key

    if has_content or new_number_count >= _MIN_NEW_NUMBERS:
        novelty = Novelty.CONTENT
    elif new_number_count or new_tokens:
        novelty = Novelty.NUMBER if new_number_count else Novelty.TOKEN
    else:
        novelty = Novelty.ARRANGEMENT if is_new_page else Novelty.DUPLICATE
    return Measurement(novelty, signature, hashes)


def _extract_tokens(text: str) -> tuple[str, set[str]]:
    """Returns `text` without generated values and times of day, and the generated values."""
    tokens: set[str] = set()

    def remove_token(match: re.Match[str]) -> str:
        tokens.add(match[0])
        return ""

    lines = (
        _MEASUREMENT.sub(remove_token, _TIME.sub("", TOKEN.sub(remove_token, line)))
        if _NUMBER.search(line)
        else line
        for line in text.split("\n")
    )
    return "\n".join(lines), tokens


def _find_words(text: str, ignored_words: set[str]) -> set[str]:
    words = set(_WORD.findall(text.lower())) - ignored_words
    return {word for word in words if not _CALENDAR_WORD.fullmatch(word)}


def _select_media_urls(shape: UrlShape, content: PageContent) -> Iterable[str]:
    """On a calendar, the files of other sites are assumed to be advertisements."""
    if not shape.is_dated:
        return content.media_urls
    domain = urls.get_registered_domain(urls.split_url(shape.url).host)
    return (url for url in content.media_urls if domain in url)

"""URL extraction from DASH manifests, for one rendition of each video, audio and text track."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from math import ceil
from typing import Any

from lxml import etree

from browsercrawl.extract.renditions import rank_rendition
from browsercrawl.util.urls import normalize_url

Element = Any  # lxml ships no types
_NUMBER = r"(\d{1,12}(?:\.\d{0,20})?)"
_DURATION = re.compile(
    rf"P(?:0+Y)?(?:0+M)?(?:{_NUMBER}D)?(?:T(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?"
)
_PLACEHOLDER = re.compile(r"\$(\w*)(?:%0?(\d{1,2})d)?\$")


@dataclass(frozen=True)
class _ElementContext:
    """The values in effect at one element, including those inherited from its ancestors."""

    base: str
    period_seconds: Fraction | None = None  # None for a live stream
    attributes: dict[str, str] = field(default_factory=dict)
    addressing: dict[str, str] = field(default_factory=dict)
    initialization: str | None = None
    timeline: Element = None
    segment_list: Element = None

    def enter_element(self, element: Element) -> _ElementContext:
        base = normalize_url(element.findtext("{*}BaseURL", "").strip(), self.base) or self.base
        context = replace(self, base=base, attributes=self.attributes | dict(element.attrib))
        for scheme in element.iterchildren("{*}SegmentBase", "{*}SegmentList", "{*}SegmentTemplate"):
            start, timeline = scheme.find("{*}Initialization"), scheme.find("{*}SegmentTimeline")
            return replace(
                context,
                addressing=self.addressing | dict(scheme.attrib),
                initialization=self.initialization if start is None else start.get("sourceURL"),
                timeline=self.timeline if timeline is None else timeline,
                segment_list=self.segment_list if scheme.find("{*}SegmentURL") is None else scheme,
            )
        return context

    def get_rank(self) -> tuple[int, int]:
        return rank_rendition(*(self.attributes.get(name, "") for name in ("width", "height", "bandwidth")))

    def iter_file_urls(self) -> Iterator[str]:
        with suppress(ValueError, ZeroDivisionError):  # an invalid number ends only this rendition
            for reference in self._iter_references():
                yield normalize_url(reference, self.base) or ""

    def _iter_references(self) -> Iterator[str]:
        if start := self.addressing.get("initialization", self.initialization):
            yield self._expand_template(start)
        if template := self.addressing.get("media"):
            for number, time in enumerate(
                self._iter_segment_times(), int(self.addressing.get("startNumber", 1))
            ):
                yield self._expand_template(template, Number=number, Time=time)
        elif self.segment_list is not None:
            yield from (segment.get("media", "") for segment in self.segment_list.iter("{*}SegmentURL"))
        else:
            yield ""  # a single file, which players read with range requests

    def _iter_segment_times(self) -> Iterator[int]:
        """The start time of each segment, in `timescale` units."""
        offset = int(self.addressing.get("presentationTimeOffset", 0))
        period_end = offset + ceil((self.period_seconds or 0) * int(self.addressing.get("timescale", 1)))
        if self.timeline is None:
            yield from range(offset, period_end, int(self.addressing.get("duration", period_end)))
            return
        time = 0
        for run in self.timeline.iterchildren("{*}S"):
            time, length, repeats = int(run.get("t", time)), int(run.get("d", 0)), int(run.get("r", 0))
            if repeats < 0:  # until the next run, or else the end of the period
                next_run: Element = next(run.itersiblings("{*}S"), {})
                repeats = max(ceil(Fraction(int(next_run.get("t", period_end)) - time, length)) - 1, 0)
            end = time + length * (repeats + 1)
            yield from range(time, end, length)
            time = end

    def _expand_template(self, template: str, **numbers: int) -> str:
        identifiers = {
            "RepresentationID": self.attributes.get("id"),
            "Bandwidth": self.attributes.get("bandwidth"),
        }
        values = {"": "$", **identifiers, **numbers}
        return _PLACEHOLDER.sub(
            lambda match: str(values.get(match[1], match[0])).zfill(int(match[2] or 0)), template
        )


def find_dash_references(source: bytes, url: str) -> Iterable[str]:
    try:
        manifest = etree.fromstring(source.lstrip(), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError:
        return []
    renditions = (max(track, key=_ElementContext.get_rank) for track in _iter_tracks(manifest, url) if track)
    return (file for rendition in renditions for file in rendition.iter_file_urls())


def _iter_tracks(manifest: Element, url: str) -> Iterator[list[_ElementContext]]:
    """The renditions of each adaptation set of each period."""
    root_context = _ElementContext(url).enter_element(manifest)
    periods = manifest.findall("{*}Period")
    ends = [period.get("start") for period in periods[1:]] + [manifest.get("mediaPresentationDuration")]
    start = Fraction(0)
    for period, end in zip(periods, map(_parse_duration, ends), strict=False):
        start = _parse_duration(period.get("start")) or start
        seconds = _parse_duration(period.get("duration")) or (end - start if end else None)
        start += seconds or 0
        context = replace(root_context, period_seconds=seconds).enter_element(period)
        for adaptation in period.iterchildren("{*}AdaptationSet"):
            yield list(
                map(
                    context.enter_element(adaptation).enter_element,
                    adaptation.iterchildren("{*}Representation"),
                )
            )


def _parse_duration(duration: str | None) -> Fraction | None:
    if not (parts := _DURATION.fullmatch(duration or "")):
        return None
    days, hours, minutes, seconds = map(Fraction, parts.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds

"""The `page` section: browser emulation, timeouts and the steps of a page visit."""

from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, NonNegativeInt, ValidationInfo, field_validator, model_validator

from browsercrawl.settings.base import (
    READ_ONLY_CONTEXT,
    PositiveSeconds,
    PositiveSize,
    Regex,
    Seconds,
    Section,
)

EMULATION_SETTINGS = {
    "width",
    "height",
    "scale",
    "mobile",
    "locale",
    "timezone",
}  # a replay uses the same values
STEP_PLUGIN_GROUP = "browsercrawl.steps"
STEPS = (
    "settle",
    "consent",
    "wait_for",
    "screenshot",
    "scroll",
    "full_page",
    "pdf",
    "linger",
    "read",
    "behaviours",
    "reveal",
)


def read_script(path: Path) -> str:
    """The source of a behaviour's script. Raises ValueError if it cannot be read as UTF-8."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path} is not valid UTF-8 (line {line}). Save it with that encoding") from None
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None


class Behaviour(Section):
    """Additional actions for the pages of one site."""

    url: Regex = ".*"
    """A regular expression for the URLs of the pages to which this behaviour applies."""
    click: list[str] = []
    """CSS selectors of elements to click, repeatedly for as long as clicks produce new content."""
    hover: list[str] = []
    """CSS selectors of elements to hover over."""
    avoid: list[str] = []
    """CSS selectors of elements that are never clicked, including their descendants."""
    script: Path | None = None
    """A JavaScript file to run in the page. It may use `await`, and `return` a list of URLs to follow."""

    @model_validator(mode="after")
    def _check_script(self, info: ValidationInfo) -> Self:
        if self.script and info.context != READ_ONLY_CONTEXT:
            if not self.script.is_file():
                raise ValueError(f"there is no file {self.script}. Give the path of a JavaScript file")
            read_script(self.script)
        return self


class PageSettings(Section):
    width: Annotated[int, Field(gt=0, le=8192)] = 1360
    """The viewport's width in CSS pixels."""
    height: Annotated[int, Field(gt=0, le=8192)] = 1020
    """The viewport's height in CSS pixels."""
    scale: Annotated[float, Field(ge=0.1, le=4)] = 1
    """The device pixel ratio: device pixels per CSS pixel."""
    mobile: bool = False
    """Emulate a phone: touch input, the viewport meta tag and a mobile User-Agent."""
    locale: Annotated[str, Field(pattern=r"^[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8})*$")] = "en-US"
    """The browser's language, which is also sent as Accept-Language."""
    timezone: str | None = None
    """The browser's IANA time zone, such as `Europe/Oslo`. The default is the machine's."""

    timeout: PositiveSeconds = 90
    """The time limit for a page in its tab. Subresources fetched afterwards get the same time again."""
    answer_timeout: PositiveSeconds = 15
    """How long to wait for the response to a script's request to start."""
    frozen_timeout: PositiveSeconds = 10
    """A page whose renderer does not respond for this long counts as frozen."""
    skip_ahead: Seconds = 30
    """Page timers that are due within this time are run immediately."""
    max_batches: NonNegativeInt = 50
    """How many times an endless feed is made to load more items, by scrolling or by one button."""
    max_clicks: NonNegativeInt = 300
    """The maximum number of clicks, hovers and choices in one frame."""
    max_combinations: NonNegativeInt = 40
    """How many combinations of filters and other choices are tried in one frame, after each single value."""
    explore: list[Literal["routes", "search", "devices"]] = ["routes", "search", "devices"]
    """What a page may be loaded again for: its client-side router, its search box, or other devices."""
    max_lazy_files: NonNegativeInt = 500
    """How many unrequested code chunks, precached files and search index files are fetched for one page."""
    max_hosted_videos: NonNegativeInt = 10
    """The maximum number of players on one page whose video yt-dlp fetches. 0 turns yt-dlp off."""
    max_screenshot_height: Annotated[int, Field(gt=0, le=200_000)] = 50_000
    """The maximum height of a full-page screenshot, in CSS pixels."""

    consent: Literal["least", "accept"] = "least"
    """`least` accepts a cookie dialog only if it covers the page and has no refusal. `accept` always does."""
    wait_for: str | None = None
    """A CSS selector to wait for. The page is partial if no element matches it in time."""
    behaviours: list[Behaviour] = []
    """Site-specific selectors and scripts."""
    steps: list[str] = list(STEPS)
    """The steps that run on each page, in order. Plug-ins can add steps."""

    max_memory: PositiveSize = 2_000_000_000
    """A tab that uses more memory than this is terminated. It cannot differ by domain."""
    sandbox: bool = True
    """If false, or when running as root, Chromium's sandbox is disabled. It cannot differ by domain."""

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except KeyError, ValueError, OSError:
            raise ValueError(f"`{name}` is not a time zone. Write an IANA name such as Europe/Oslo") from None

    @field_validator("steps")
    @classmethod
    def _check_steps(cls, names: list[str], info: ValidationInfo) -> list[str]:
        # Not loaded here: the console reads a job before it knows whether that may name a plug-in.
        for name in [] if info.context == READ_ONLY_CONTEXT else names:
            if name not in STEPS and not entry_points(group=STEP_PLUGIN_GROUP, name=name):
                raise ValueError(f"there is no step `{name}`. Install its plug-in, or use {', '.join(STEPS)}")
        return names

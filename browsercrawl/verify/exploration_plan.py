"""The reader's seeded choice of pages and controls, with bounded work for each template."""

import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from browsercrawl.browser.reader import Control, Device
from browsercrawl.util import urls
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.journey import ControlPath

PAGES_PER_TEMPLATE = 3
MAX_PAGES_PER_TEMPLATE = 200  # with --patch, while its pages keep lacking resources
MAX_PATH_LENGTH = 3
MAX_ACTIONS_PER_TEMPLATE = 120
MAX_REPAIRS_PER_TEMPLATE = 400  # actions that lacked resources, which --patch counts separately
MAX_ACTIONS_PER_GROUP = 12
MAX_EMPTY_ACTIONS_PER_GROUP = 3
_MAX_EMPTY_ACTIONS_PER_CONTROL = 2  # on all pages
_SEED = b"browsercrawl reader"


def get_seeded_rank(text: str) -> bytes:
    """A pseudo-random sort key, which does not depend on the order in which concurrent tabs finish."""
    return hashlib.blake2b(text.encode(errors="replace"), key=_SEED, digest_size=8).digest()


def get_template_key(page: CapturedPage) -> str:
    """Pages share a template if they have the same top directory, path depth and first-party scripts."""
    parts = urls.split_url(page.url)
    segments = parts.path.strip("/").split("/")
    scripts = sorted(
        url.partition("?")[0]
        for url in page.requests
        if url.startswith(parts.origin) and url.partition("?")[0].endswith((".js", ".mjs"))
    )
    directory = re.sub(r"\d+", "0", segments[0]) if len(segments) > 1 else ""
    return f"{parts.origin}/{directory} {len(segments)} {get_seeded_rank(' '.join(scripts)).hex()}"


@dataclass
class SiteProgress:
    """Shared by all templates, so that a header that they all have does not use up the time."""

    group_actions: Counter[str] = field(default_factory=Counter)
    empty_actions: Counter[Control] = field(default_factory=Counter)


@dataclass(eq=False)
class Template:
    unvisited_pages: deque[CapturedPage]
    site: SiteProgress
    visited_count: int = 0
    action_count: int = 0
    repair_count: int = 0
    group_actions: Counter[str] = field(default_factory=Counter)
    group_empty_actions: Counter[str] = field(default_factory=Counter)
    link_urls: set[str] = field(default_factory=set)
    """Each link target is followed from only one page."""

    def take_page(self) -> CapturedPage | None:
        if not self.unvisited_pages or self.visited_count >= MAX_PAGES_PER_TEMPLATE:
            return None
        self.visited_count += 1
        return self.unvisited_pages.popleft()

    def has_quota(self, control: Control) -> bool:
        return (
            self.action_count < MAX_ACTIONS_PER_TEMPLATE
            and self.repair_count < MAX_REPAIRS_PER_TEMPLATE
            and self.group_actions[control.group] < MAX_ACTIONS_PER_GROUP
            and self.group_empty_actions[control.group] < MAX_EMPTY_ACTIONS_PER_GROUP
            and self.site.empty_actions[control] < _MAX_EMPTY_ACTIONS_PER_CONTROL
        )

    def record_action(self, control: Control, *, is_empty: bool, needs_repair: bool) -> None:
        if needs_repair:
            self.repair_count += 1
            self.group_empty_actions[control.group] = 0
            return
        self.action_count += 1
        self.group_actions[control.group] += 1
        self.group_empty_actions[control.group] += is_empty
        self.site.empty_actions[control] += is_empty


def group_by_template(pages: Iterable[CapturedPage]) -> list[Template]:
    """Each template's page nearest to a seed comes first, and its other pages in seeded order."""
    groups = defaultdict(list)
    for page in sorted(pages, key=lambda page: get_seeded_rank(page.url)):
        groups[get_template_key(page.copy_with_index(page.replay_index))].append(page)
    for group in groups.values():
        group.insert(0, group.pop(min(range(len(group)), key=lambda index: group[index].page.hops)))
    by_size = sorted(groups.values(), key=lambda group: (group[0].page.hops > 0, -len(group)))
    site = SiteProgress()
    return [Template(deque(group), site) for group in by_size]


@dataclass(eq=False)
class PageVisit:
    """The progress on one page and one device, which may take many journeys."""

    page: CapturedPage
    device: Device
    template: Template
    known_actions: set[tuple[str, str]] = field(default_factory=set)
    """Shared with the page's visit on the other device, which then tries only the controls that it adds."""
    page_index: int = 0  # among the explored pages of its template
    needs_inspection: bool = True
    pending_paths: list[ControlPath] = field(default_factory=list)
    retry_paths: list[ControlPath] = field(default_factory=list)
    """To be followed again after a patch, whatever the quota."""
    journey_count: int = 0

    def take_new_controls(self, controls: Iterable[Control]) -> list[Control]:
        new_controls = [
            control for control in controls if (control.key, control.argument) not in self.known_actions
        ]
        self.known_actions.update((control.key, control.argument) for control in new_controls)
        return new_controls

    def choose_path(self) -> ControlPath | None:
        """Prefers the group that was tried least. Links come last in a tie, because each ends a journey."""
        if self.retry_paths:
            return self.retry_paths[0]
        template = self.template
        return min(
            (
                path
                for path in self.pending_paths
                if template.has_quota(path[-1]) and path[-1].url not in template.link_urls
            ),
            key=lambda path: (
                template.site.group_actions[path[-1].group],
                bool(path[-1].url),
                -len(path),
                get_seeded_rank(path[-1].key + path[-1].argument),
            ),
            default=None,
        )

    def start_path(self, path: ControlPath) -> None:
        (self.retry_paths if path in self.retry_paths else self.pending_paths).remove(path)
        self.template.site.group_actions[path[-1].group] += 1
        if path[-1].url:
            self.template.link_urls.add(path[-1].url)

    def restore_path(self, path: ControlPath) -> None:
        """Undo `start_path`, so that the next journey begins with `path`."""
        self.retry_paths.insert(0, path)

    @property
    def has_retries(self) -> bool:
        return bool(self.retry_paths) or (self.needs_inspection and self.journey_count > 0)

    @property
    def has_work(self) -> bool:
        return self.needs_inspection or self.choose_path() is not None

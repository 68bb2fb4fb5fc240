"""The classification of the reader's observations, without a browser."""

import pytest

from browsercrawl.browser.reader import ActionType, Control, Observation
from browsercrawl.policy.scope import Scope
from browsercrawl.proxy.addons.replay import ReplayRequest
from browsercrawl.report.verification import FindingType
from browsercrawl.request_log import Initiator
from browsercrawl.settings.model import Settings
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.crawl_boundary import CrawlBoundary
from browsercrawl.verify.evaluation import MissClassifier
from browsercrawl.verify.exploration import PHONE
from browsercrawl.verify.exploration_plan import MAX_EMPTY_ACTIONS_PER_GROUP, PageVisit, group_by_template
from browsercrawl.verify.findings import Severity, StepClassifier
from browsercrawl.verify.journey import Step
from browsercrawl.verify.replay_index import ReplayIndex
from browsercrawl.verify.resolver import MissReason, ReplayMiss
from tests.support.archive_builder import ResourceSpec, ResponseSpec, make_page_result, write_crawl

SITE = "https://site.example/"
TEXTS = {SITE: "Gazette\nWelcome", f"{SITE}story": "Gazette\nThe council debated the new harbour wall"}
BUTTON = Control(ActionType.CLICK, "key", "group", "Ledger")
LINK = BUTTON._replace(url=f"{SITE}story")
LOGGED_IN = {"credentials": [{"host": "site.example", "username": "ann", "password": "correct horse"}]}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    records = [
        record
        for url, text in TEXTS.items()
        for record in (
            ResponseSpec(url, text.encode()),
            ResourceSpec(f"urn:dom:{url}", text.encode(), "text/html"),
            ResourceSpec(f"urn:text:{url}", text.encode()),
        )
    ]
    directory = write_crawl(
        tmp_path_factory.mktemp("findings") / "crawl", records, list(map(make_page_result, TEXTS))
    )
    return list(CapturedPage.iter_pages(ReplayIndex(directory.path)))


def find_defects(pages, step, **values):
    replay_index, settings = pages[0].replay_index, Settings(**values)
    boundary = CrawlBoundary(replay_index, settings, pages, None)
    classifier = StepClassifier(settings, boundary, MissClassifier(replay_index, Scope(settings)))
    return classifier.find_defects(pages[0], PHONE, step)


def make_miss(path, headers):
    request = ReplayRequest("GET", SITE + path, list(headers.items()), initiator=Initiator.CLICK)
    return ReplayMiss(request, request.url, MissReason.ABSENT)


@pytest.mark.parametrize(
    ("control", "path", "headers", "values", "expected"),
    [
        (BUTTON, "api/7", {}, {}, [Severity.FAILURE]),
        (BUTTON, "api/7", {"Sec-Purpose": "prefetch"}, {}, []),
        (BUTTON, "count.gif?event=click", {"Accept": "image/*"}, {}, []),
        (BUTTON, "tile.png", {"Accept": "image/png"}, {"network": {"reject": ["images"]}}, []),
        (BUTTON, "api?action=delete&id=7", {}, {}, [Severity.UNCAPTURABLE]),
        (BUTTON._replace(is_command=True), "api/7", {}, {}, [Severity.UNCAPTURABLE]),
        (BUTTON, "api/7", {}, LOGGED_IN, [Severity.UNCAPTURABLE]),
        (BUTTON, "chunk.js", {}, LOGGED_IN, [Severity.FAILURE]),
        (BUTTON._replace(is_disclosure=True), "api/7", {}, LOGGED_IN, [Severity.FAILURE]),
        (LINK, "story/data", {}, LOGGED_IN, [Severity.FAILURE]),
    ],
)
def test_miss_severity(pages, control, path, headers, values, expected):
    step = Step((control,), Observation(), [make_miss(path, headers)], SITE)
    assert [defect.severity for defect in find_defects(pages, step, **values)] == expected


def test_error_screen_quotes_lost_lines(pages):
    (defect,) = find_defects(pages, Step((LINK,), Observation(), [], LINK.url, "Gazette\n500 Internal Error"))
    assert defect.finding_type is FindingType.ERROR_SCREEN
    assert defect.lost_lines == ("The council debated the new harbour wall",)
    assert not find_defects(pages, Step((LINK,), Observation(), [], LINK.url, TEXTS[LINK.url].upper()))


def test_list_without_effect_is_sampled_in_seeded_order(pages):
    def list_tried_keys(keys):
        (template,), tried_keys = group_by_template(pages), []
        visit = PageVisit(
            pages[0], PHONE, template, pending_paths=[(BUTTON._replace(key=key),) for key in keys]
        )
        while path := visit.choose_path():
            visit.start_path(path)
            template.record_action(path[-1], is_empty=True, needs_repair=False)
            tried_keys.append(path[-1].key)
        return tried_keys

    keys = list(map(str, range(100)))
    assert len(list_tried_keys(keys)) == MAX_EMPTY_ACTIONS_PER_GROUP
    assert list_tried_keys(keys) == list_tried_keys(keys[::-1])

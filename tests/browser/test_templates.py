"""Template statistics: when an action is skipped, audited and shared."""

import asyncio

from browsercrawl.browser.templates import AUDIT_INTERVAL_PAGES, TemplateRegistry, make_template_key
from browsercrawl.frontier.client import open_async_frontier
from browsercrawl.settings.loading import load_settings


async def visit_pages(registry, page_count, productive_pages=()):
    """Returns the numbers of the pages on which the action was tried."""
    tried_pages = []
    for number in range(1, page_count + 1):
        template = await registry.begin_page("key")
        if template.should_try("action"):
            tried_pages.append(number)
            template.record_result("action", has_found_new=number in productive_pages)
        await registry.save_changes()
    return tried_pages


def test_empty_action_is_only_audited():
    tried_pages = asyncio.run(visit_pages(TemplateRegistry(), 2 * AUDIT_INTERVAL_PAGES))
    assert tried_pages == [1, 2, AUDIT_INTERVAL_PAGES, 2 * AUDIT_INTERVAL_PAGES]


def test_find_restarts_the_count_of_empty_pages():
    assert asyncio.run(visit_pages(TemplateRegistry(), 8, productive_pages={2})) == [1, 2, 3, 4]


def test_find_in_an_audit_ends_skipping():
    tried_pages = asyncio.run(visit_pages(TemplateRegistry(), 40, productive_pages={AUDIT_INTERVAL_PAGES}))
    assert tried_pages == [1, 2, *range(AUDIT_INTERVAL_PAGES, 41)]


def test_statistics_survive_a_restart(tmp_path):
    settings = load_settings(values={"seeds": ["https://example.org/"]})

    async def run_worker():
        async with open_async_frontier(f"sqlite:///{tmp_path}/state.db", settings) as frontier:
            registry = TemplateRegistry()
            registry.connect_store(frontier.merge_template_states)
            return await visit_pages(registry, 4)

    assert [asyncio.run(run_worker()) for _ in range(2)] == [[1, 2], []]


def test_key_depends_on_the_url_pattern_and_the_structure():
    key = make_template_key("https://example.org/works/amber", "1")
    assert key == make_template_key("https://example.org/works/birch", "1")
    assert key != make_template_key("https://example.org/works/birch", "2")
    assert key != make_template_key("https://example.org/news/birch", "1")

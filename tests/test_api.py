"""The Python API runs the same jobs as the command line."""

import asyncio
import subprocess
import sys

import pytest

from browsercrawl import api
from tests.support.mock_server import make_link_page, make_page


class UrlCollector(api.Observer):
    def __init__(self):
        self.urls = []

    def on_page(self, page):
        self.urls.append(page.url)


def test_api_runs_repeatedly_in_one_process(server, tmp_path):
    second = server.add_response("/second", make_page(script="document.title = 'Rendered'"))
    seed, collector = server.add_response("/", make_link_page(second)), UrlCollector()
    crawled = api.crawl(seed, out=tmp_path / "one", delay=0, observer=collector)
    captured = asyncio.run(
        api.capture_async([second], out=tmp_path / "two", settings={"page": {"width": 500}})
    )

    assert (crawled.exit_code, crawled.counts.complete, collector.urls) == (0, 2, [seed, second])
    assert [page.title for page in captured.pages()] == ["Rendered"]
    assert b"Rendered" in api.Archive(captured.folder).find(second).body()


def test_sync_call_works_inside_event_loop(server, tmp_path):
    async def notebook_cell():
        return api.capture(server.add_response("/", make_link_page()), out=tmp_path, render="never")

    assert asyncio.run(notebook_cell()).counts.complete == 1


def test_a_cancelled_crawl_resumes(server, tmp_path):
    server.routes["/"] = lambda handler: handler.hang()

    async def cancel():
        task = asyncio.create_task(api.crawl_async(server.url(), out=tmp_path, render="never"))
        while "/" not in server.paths and not task.done():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    server.add_response("/", make_link_page())
    assert api.resume(tmp_path).counts.complete == 1


def test_csv_seeds_are_captured_and_retried(server, tmp_path):
    seed = server.add_response("/", make_page())
    page, server.routes["/"] = server.routes["/"], lambda handler: handler.reply("", status=500)
    (tmp_path / "list.csv").write_text(f"To keep;\nNr;URL\n1;{seed}\n", encoding="utf-8-sig")
    options = {"render": "never", "delay": 0, "settings": {"pace": {"attempts": 1}}}
    assert api.capture(tmp_path / "list.csv", out=tmp_path / "out", **options).counts.failed == 1
    server.routes["/"] = page
    with pytest.raises(api.UsageError, match="`retry` takes"):
        api.resume(tmp_path / "out", retry="dead")
    assert api.resume(tmp_path / "out", retry=True).counts.complete == 1


def test_module_exports_only_public_names():
    assert [name for name in api.__all__ if not hasattr(api, name)] == []
    assert not hasattr(api, "Crawl")


def test_unknown_option_raises_usage_error():
    with pytest.raises(api.UsageError, match="max_pages"):
        api.crawl("127.0.0.1:1", max_page=3)


def test_help_and_api_import_no_crawl_dependencies():
    program = (
        "import sys, browsercrawl.api; from browsercrawl.cli import main;"
        "main(['--help'], standalone_mode=False);"
        "sys.exit(' '.join({'playwright', 'mitmproxy', 'sqlalchemy', 'pydantic'} & set(sys.modules)) or None)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")

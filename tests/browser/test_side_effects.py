"""The side effect cases on one site, crawled once anonymously and once logged in."""

from functools import cache

import pytest

from tests.browser import side_effect_cases
from tests.support.case_runner import CaseCrawl
from tests.support.mock_server import CaptureCase, get_case_builders, make_link_page

CASES = get_case_builders(side_effect_cases)
MODES = ("anonymous", "logged_in")


def get_case_names(mode):
    return [name for name in CASES if name.startswith(mode) or not name.startswith(MODES)]


def crawl_cases(mode, cli, site, tmp_path_factory):
    cases = {name: CaptureCase(name, site, f"/{name}/") for name in get_case_names(mode)}
    for name, case in cases.items():
        CASES[name](case)
    site.add_response("/", make_link_page(*(case.root for case in cases.values())))
    options = ["--delay", 0, "--per-host", 3, "--workers", 3]
    if mode == "logged_in":
        cookie_file = tmp_path_factory.mktemp("login") / "cookies.txt"
        cookie_file.write_text("127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\ta1b2c3d4e5f60718293a\n")
        options += ["--set", f"cookies={cookie_file}"]
    return CaseCrawl(cases, cli.crawl(site.url(), *options))


@pytest.fixture(scope="module")
def get_crawl(cli, new_server, tmp_path_factory):
    return cache(lambda mode: crawl_cases(mode, cli, new_server(), tmp_path_factory))


@pytest.mark.parametrize(("mode", "name"), [(mode, name) for mode in MODES for name in get_case_names(mode)])
def test_case_is_captured(get_crawl, mode, name):
    crawl = get_crawl(mode)
    crawl.assert_captured(name)
    assert crawl.get_entry_result(name)["outcome"] == "complete"

"""Crawl applications, stop their origins, and run their reader journeys in the replay tools.

Builds need the npm registry and are cached. Everything else runs in a loopback-only network namespace.
Exits with status 1 if a journey fails.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Error, sync_playwright

from browsercrawl.browser.launch import find_chromium
from tests.journeys.application import APPS_DIRECTORY, ORIGIN, Application, Journey, run_origin
from tests.journeys.steps import LOAD_TIMEOUT_MS, NetworkLog, StepRunner
from tests.support.command import CommandLine
from tests.support.external_servers import CLIENT_SIDE, Pywb, create_loopback_namespace
from tests.support.external_tools import install_python_tool
from tests.support.replay import download_replaywebpage, open_in_replaywebpage

REPLAY_TOOLS = ["replaywebpage", "pywb"]
BROWSER_ARGUMENTS = ["--enable-unsafe-swiftshader", "--autoplay-policy=no-user-gesture-required"]
_DESKTOP = {"viewport": {"width": 1360, "height": 1020}}
DEVICES = {
    "desktop": _DESKTOP,
    "dark": _DESKTOP | {"color_scheme": "dark"},
    # With `is_mobile`, pywb's outer page would be 980 pixels wide: it has no viewport meta element.
    "phone": {"viewport": {"width": 390, "height": 800}, "device_scale_factor": 2, "has_touch": True},
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "apps", nargs="*", help="names in tests/journeys/apps, or directories; default: all names"
    )
    parser.add_argument("--only", type=re.compile, default="", help="a regex that selects journeys by name")
    parser.add_argument(
        "--tool",
        dest="tools",
        action="append",
        choices=[*REPLAY_TOOLS, "live"],
        help="repeatable; live tests the journeys against the origin; default: both replay tools",
    )
    parser.add_argument(
        "--out", type=Path, help="keeps the crawls and results.json; an existing crawl there is reused"
    )
    parser.add_argument("--timeout", type=float, default=10, help="seconds for each step; default: 10")
    parser.add_argument("--prebuilt", action="store_true", help="build.sh has already run in the directories")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    arguments.tools = arguments.tools or REPLAY_TOOLS
    directories = [APPS_DIRECTORY / name if "/" not in name else Path(name) for name in arguments.apps]
    arguments.apps = [Application(path.resolve()) for path in directories or sorted(APPS_DIRECTORY.iterdir())]
    for app in arguments.apps:
        if not (app.directory / "journeys.py").is_file():
            parser.error(f"{app.directory} has no journeys.py")
    return arguments


def crawl_origin(build_directory: Path, output_directory: Path) -> None:
    with run_origin(build_directory, output_directory):
        start_time = time.monotonic()
        cli = CommandLine(lambda: output_directory)
        run = cli.crawl(f"{ORIGIN}/", "--delay", 0, "--wacz", timeout=1800)
    if not any(run.directory.rglob("*.wacz")):
        sys.exit(f"The crawl exited with status {run.exit_code} and wrote no WACZ file:\n{run.output}")
    seconds = time.monotonic() - start_time
    print(f"{output_directory.name}: {len(run.pages)} pages in {seconds:.0f} s, exit status {run.exit_code}")


@contextmanager
def start_tool(tool: str, build_directory: Path, output_directory: Path) -> Iterator[Callable]:
    """Yield a function of a page and a URL, whose context manager yields the application's frame."""
    crawl_directory = output_directory / "crawl"
    if tool != "live" and not crawl_directory.exists():
        crawl_origin(build_directory, output_directory)

    def open_live(page, url):
        page.goto(url)
        return nullcontext(page)

    def open_in_pywb(page, url):
        page.goto(replay_prefix + url)
        return nullcontext(page.frame_locator("#replay_iframe"))

    if tool == "live":
        with run_origin(build_directory, output_directory):
            yield open_live
    elif tool == "pywb":
        pywb = Pywb(install_python_tool("pywb"))
        with pywb.replay_crawls(crawl_directory, config=CLIENT_SIDE) as replay_prefix:
            yield open_in_pywb
    else:
        wacz = next(crawl_directory.rglob("*.wacz"))
        yield lambda page, url: open_in_replaywebpage(download_replaywebpage(), page, wacz, url)


def run_journey(browser: Browser, open_url: Callable, journey: Journey, timeout_seconds: float) -> str | None:
    """Return the error message, or None if the journey passed."""
    with browser.new_context(**DEVICES[journey.device]) as context:
        context.set_default_timeout(timeout_seconds * 1000)
        context.set_default_navigation_timeout(LOAD_TIMEOUT_MS)
        page, step = context.new_page(), ("open", journey.path)
        network_log = NetworkLog(page)
        try:
            with open_url(page, ORIGIN + journey.path) as frame:
                step_runner = StepRunner(page, frame, network_log)
                for step in journey.steps:
                    step_runner.wait_for_idle()
                    getattr(step_runner, step[0])(*step[1:])
        except (Error, AssertionError) as error:
            failures = [
                f"{status} {url.partition(ORIGIN)[2]}"
                for url, status in network_log.statuses.items()
                if status >= 400 and ORIGIN in url
            ]
            return "\n    ".join([f"{step}: {str(error).splitlines()[0]}", *failures[-3:]])
    return None


def run_application(
    browser: Browser, app: Application, arguments: argparse.Namespace, output_directory: Path
) -> Iterator[dict]:
    journeys = [journey for journey in app.read_journeys() if arguments.only.search(journey.name)]
    build_directory = app.directory if arguments.prebuilt else app.build_copy()
    output_directory.mkdir(parents=True, exist_ok=True)
    for tool in arguments.tools if journeys else []:
        with start_tool(tool, build_directory, output_directory) as open_url:
            for journey in journeys:
                error = run_journey(browser, open_url, journey, arguments.timeout)
                print("FAIL" if error else "pass", app.name, tool, journey.name, error or "", flush=True)
                yield {"app": app.name, "tool": tool, "journey": journey.name, "error": error}


def run_applications(arguments: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory() as temporary_directory, sync_playwright() as playwright:
        output_directory = (arguments.out or Path(temporary_directory)).resolve()
        browser = playwright.chromium.launch(executable_path=find_chromium(None), args=BROWSER_ARGUMENTS)
        results = [
            result
            for app in arguments.apps
            for result in run_application(browser, app, arguments, output_directory / app.name)
        ]
        (output_directory / "results.json").write_text(json.dumps(results, indent=2))
    for tool in arguments.tools:
        errors = [result["error"] for result in results if result["tool"] == tool]
        print(f"{tool}: {errors.count(None)} of {len(errors)} journeys passed")
    return int(not results or any(result["error"] for result in results))


def install_requirements(arguments: argparse.Namespace) -> None:
    if "replaywebpage" in arguments.tools:
        download_replaywebpage()
    if "pywb" in arguments.tools:
        install_python_tool("pywb")
    for app in [] if arguments.prebuilt else arguments.apps:
        app.build_copy()


def main() -> int:
    arguments = parse_arguments()
    if arguments.in_namespace:
        return run_applications(arguments)
    try:
        install_requirements(arguments)
        with create_loopback_namespace() as command_prefix:
            return subprocess.call([*command_prefix, sys.executable, *sys.argv, "--in-namespace"])
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)

"""The examples in the documentation work, and its relative links resolve."""

import re
import shlex
import subprocess
import sys

import click
import pytest
from ruamel.yaml import YAML

from browsercrawl.cli import main
from browsercrawl.settings.loading import load_settings, load_stored_settings
from tests.support.external_tools import ROOT

DOC_PATHS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NON_JOB_PREFIXES = ("defaults:", "password:")


def extract_code_blocks(language, pages=DOC_PATHS):
    return [
        block
        for page in pages
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


@pytest.mark.parametrize(
    "line",
    [
        line
        for block in extract_code_blocks("sh")
        for line in block.splitlines()
        if line.startswith("browsercrawl ")
    ],
)
def test_documented_command_parses(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key.pem").touch()
    _, name, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
    command = main.get_command(click.Context(main), name)
    values, unparsed, _ = command.make_parser(click.Context(command)).parse_args(arguments)
    assert unparsed == []
    if name in ("crawl", "capture") and "job" not in values:
        load_settings(profile=values.get("profile"), assignments=values.get("assignments", ()))


@pytest.mark.parametrize(
    "job", [block for block in extract_code_blocks("yaml") if not block.startswith(NON_JOB_PREFIXES)]
)
def test_documented_job_file_sets_each_of_its_keys(job, tmp_path):
    (tmp_path / "more-seeds.csv").write_text("https://more.example/")
    (tmp_path / "job.yaml").write_text(job)
    settings, defaults = load_stored_settings(tmp_path / "job.yaml"), load_settings()
    keys = YAML(typ="safe", pure=True).load(job).keys() - {"extends"}
    assert keys
    assert [key for key in keys if getattr(settings, key) == getattr(defaults, key)] == []


def test_python_examples_run(server, tmp_path):
    seed = server.add_response("/", "<title>News</title><h1>A headline</h1>")
    crawl_example = extract_code_blocks("python", [ROOT / "docs/python.md"])[0].replace(
        "https://library.example/news/", seed
    )
    read_example = extract_code_blocks("python", [ROOT / "docs/reading.md"])[0].replace(
        "crawls/example", "news"
    )
    result = subprocess.run(
        [sys.executable, "-c", crawl_example + read_example], cwd=tmp_path, capture_output=True, text=True
    )
    assert f"complete {seed} News" in result.stdout, result.stderr
    assert '"headings": ["A headline"]' in result.stdout


@pytest.mark.parametrize("page", DOC_PATHS, ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"`[^`]*`", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]

"""Recognizes web applications, and matches the exclusions that software.yaml lists for them."""

import re
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import unquote

from ruamel.yaml import YAML

from browsercrawl.model import Rendering


@cache
def _load_software() -> dict[str, Any]:
    software: dict[str, Any] = YAML(typ="safe").load(files(__package__).joinpath("software.yaml").read_text())
    return software


@cache
def _compile_exclusions() -> list[tuple[str, str, re.Pattern[str]]]:
    return [
        (software, f"{software} {name}", re.compile(pattern))
        for software, entry in _load_software().items()
        for name, pattern in entry["exclusions"].items()
    ]


def detect_software(rendering: Rendering) -> str | None:
    generators = [content for name, content in rendering.robots_meta if name.lower() == "generator"]
    file_urls = "\n".join([*rendering.embeds, *rendering.loaded])
    for software, entry in _load_software().items():
        if any(re.search(entry["generator"], generator) for generator in generators):
            return software
        if re.search(entry["files"], file_urls):
            return software
    return None


def find_exclusions(url: str) -> list[tuple[str, str]]:
    """The software and the name of each exclusion that matches `url`."""
    url = unquote(url)
    return [(software, name) for software, name, pattern in _compile_exclusions() if pattern.search(url)]

"""Collects the converted settings, and the notes about what was not converted exactly."""

import re
from enum import Enum
from typing import Any, NamedTuple

from browsercrawl.errors import UsageError
from browsercrawl.heritrix.beans import Bean
from browsercrawl.settings.loading import load_settings
from browsercrawl.settings.schema import iterate_settings


class ConversionStatus(Enum):
    TO_DO = "To do before the crawl"
    DROPPED = "Not converted"
    DIFFERENT = "Converted with a difference"
    UNUSED = "Not converted, and unused by Heritrix too"
    BUILT_IN = "Not converted, since browsercrawl has this built in"


class ConversionNote(NamedTuple):
    status: ConversionStatus
    text: str


class ImportedJob(NamedTuple):
    values: dict[str, Any]
    notes: list[ConversionNote]


class JobBuilder:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}  # by dotted name
        self.notes: list[ConversionNote] = []

    def build(self) -> ImportedJob:
        profile = {"extends": self.values["extends"]} if "extends" in self.values else {}
        return ImportedJob(profile | _nest_dotted_names(self.values), list(dict.fromkeys(self.notes)))

    def add_note(
        self, status: ConversionStatus, text: str, bean: Bean | None = None, property_name: str = ""
    ) -> None:
        subject = f"{bean.name}{property_name and '.'}{property_name} ({bean.source}): " if bean else ""
        self.notes.append(ConversionNote(status, subject + text))

    def validate_value(self, setting: str, value: Any, bean: Bean | None, property_name: str = "") -> bool:
        """Whether `value` is valid for `setting`. If not, a note gives the reason."""
        try:
            load_settings(values={setting: value})
        except UsageError as error:
            self.add_note(ConversionStatus.DROPPED, str(error), bean, property_name)
            return False
        return True

    def set_value(self, setting: str, value: Any, bean: Bean | None = None, property_name: str = "") -> None:
        if self.validate_value(setting, value, bean, property_name):
            self.values[setting] = value

    def extend_list(self, setting: str, items: list[Any]) -> None:
        if items:
            self.values.setdefault(setting, []).extend(items)

    def make_secret_reference(self, raw_value: str, purpose: str) -> dict[str, str]:
        """An environment variable reference that replaces a password, which is never printed."""
        match = re.fullmatch(r"#\{\s*systemEnvironment\['(\w+)'\]\s*\}", raw_value)
        variable = match[1] if match else re.sub(r"[^A-Z0-9]+", "_", f"crawl {purpose}".upper()).strip("_")
        self.add_note(ConversionStatus.TO_DO, f"Put the {purpose} in the environment variable {variable}.")
        return {"env": variable}


def _nest_dotted_names(values: dict[str, Any]) -> dict[str, Any]:
    """Convert dotted names to nested sections, in the order of the settings reference."""
    grouped: dict[str, Any] = {}
    for name, _ in iterate_settings():
        if name in values:
            group, _, setting = name.rpartition(".")
            (grouped.setdefault(group, {}) if group else grouped)[setting] = values[name]
    if "overrides" in grouped:
        grouped["overrides"] = {
            domain: _nest_dotted_names(domain_values)
            for domain, domain_values in grouped["overrides"].items()
        }
    return grouped

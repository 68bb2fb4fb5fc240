"""Builds a tree of form controls from the settings model, so new settings appear automatically."""

import csv
import io
import json
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal, get_args, get_origin

from pydantic import SecretStr

from browsercrawl.console.permissions import RESERVED_SETTINGS, Permissions
from browsercrawl.console.submission import SettingValues, get_setting_name
from browsercrawl.crawl.control import LIVE_SETTINGS
from browsercrawl.settings import schema
from browsercrawl.settings.base import Section
from browsercrawl.settings.layer import format_key_path, merge_values
from browsercrawl.settings.loading import dump_settings
from browsercrawl.settings.model import Settings
from browsercrawl.settings.overrides import CUMULATIVE_SETTINGS, is_per_domain
from browsercrawl.settings.page import STEPS
from browsercrawl.settings.scope import Seed
from browsercrawl.settings.sections import is_public_field
from browsercrawl.settings.yaml_reader import KeyPath

ControlType = Literal[
    "text", "secret", "choice", "lines", "seeds", "steps", "group", "entry", "list", "mapping"
]
UNSET: Any = object()


@dataclass
class FormControl:
    """A `group` shows all its settings. An `entry` shows those that are set, with buttons for the rest."""

    key_path: KeyPath
    control_type: ControlType
    value: Any
    inherited: Any
    help: str = ""
    is_restricted: bool = False
    is_optional: bool = True
    choices: list[str] = field(default_factory=list)
    children: list[FormControl] = field(default_factory=list)
    item_type: type[Section] | None = None
    """The section type of a list's or mapping's items, or None for scalar items."""

    @property
    def name(self) -> str:
        return format_key_path(self.key_path)

    @property
    def is_set(self) -> bool:
        return self.value is not UNSET

    @property
    def is_panel(self) -> bool:
        return self.control_type in ("group", "entry", "list", "mapping")

    @property
    def inherits_items(self) -> bool:
        """Whether this control's list would replace an inherited one. Exclusion lists are merged instead."""
        return (
            isinstance(self.inherited, list)
            and bool(self.inherited)
            and self.key_path[-1] not in CUMULATIVE_SETTINGS
        )

    @property
    def is_stored_secret(self) -> bool:
        return isinstance(self.value, dict) and "withheld" in self.value

    @property
    def text(self) -> str:
        if not self.is_set:
            return ""
        return _format_seeds(self.value) if self.control_type == "seeds" else format_value(self.value)

    @property
    def placeholder(self) -> str:
        """The value that applies while the control is empty."""
        if self.inherited is UNSET:
            return ""
        text = "not set" if self.inherited in (None, []) else format_value(self.inherited)
        return f"Inherited: {text}" if self.key_path[0] == "overrides" else text


def build_job_form(values: SettingValues, permissions: Permissions) -> list[FormControl]:
    return _FormBuilder(values, dump_settings(Settings()), permissions).build_controls()


def build_change_form(
    values: SettingValues, current_settings: Settings, permissions: Permissions
) -> list[FormControl]:
    """Build the form for a started crawl. Changes append to its lists, so list controls start empty."""
    current_values = {
        name: value for name, value in dump_settings(current_settings).items() if not isinstance(value, list)
    }
    controls = _FormBuilder(values, current_values, permissions).build_controls()
    return [control for control in controls if control.name in LIVE_SETTINGS]


def format_value(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(format_value, value))
    if isinstance(value, dict) and len(value) == 1:
        return "".join(f"{{{key}: {item}}}" for key, item in value.items())
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


class _FormBuilder:
    def __init__(self, values: SettingValues, base_values: SettingValues, permissions: Permissions) -> None:
        self._values, self._base_values, self._permissions = values, base_values, permissions

    def build_controls(self) -> list[FormControl]:
        return self._build_section(Settings, (), self._values, self._base_values)

    def _build_section(
        self, section: type[Section], key_path: KeyPath, values: Any, inherited: Any
    ) -> list[FormControl]:
        controls = []
        for name, field_info in schema.get_fields(section).items():
            field_path, is_group = (*key_path, name), isinstance(field_info.default, Section)
            setting, value = get_setting_name(field_path), _get_value(values, name)
            is_domain_override = (
                field_path[0] == "overrides" and key_path and all(type(key) is str for key in field_path)
            )
            if setting in RESERVED_SETTINGS or (
                is_domain_override and not is_group and not is_per_domain(setting)
            ):
                continue
            if value is UNSET and field_info.is_required():
                value = ""
            control = self._build_control(
                field_info.annotation, field_path, value, _get_value(inherited, name), is_group
            )
            control.help, control.is_optional = field_info.description or "", not field_info.is_required()
            control.is_restricted = not self._permissions.is_setting_allowed(section, setting)
            if control.children or not is_group:
                controls.append(control)
        return controls

    def _build_control(
        self, annotation: Any, key_path: KeyPath, value: Any, inherited: Any = UNSET, is_group: bool = False
    ) -> FormControl:
        value_type = schema.get_allowed_types(annotation)[0]
        control = FormControl(key_path, "text", value, inherited)
        item_type = get_args(value_type)[-1] if get_origin(value_type) in (list, dict) else None
        has_section_items = schema.is_section(schema.get_allowed_types(item_type)[0])
        control.item_type = schema.get_allowed_types(item_type)[0] if has_section_items else None
        if value_type is Settings:
            control.control_type, control.children = (
                "group",
                self._build_section(value_type, key_path, value, self._get_inherited_values(key_path)),
            )
        elif schema.is_section(value_type):
            control.control_type = "group" if is_group else "entry"
            if is_group or control.is_set:  # conditions are recursive, so unset entries are not expanded
                control.children = self._build_section(value_type, key_path, value, inherited)
        elif key_path == ("seeds",):
            control.control_type = "seeds"
        elif get_setting_name(key_path) == "page.steps":
            control.control_type, control.choices = "steps", list(STEPS)
        elif get_origin(value_type) is dict:
            items = value.items() if isinstance(value, dict) else ()
            control.control_type = "mapping"
            control.children = [
                self._build_control(item_type, (*key_path, key), child_value) for key, child_value in items
            ]
        elif has_section_items:
            entries = enumerate(value if isinstance(value, list) else ())
            control.control_type = "list"
            control.children = [
                self._build_control(item_type, (*key_path, index), child_value)
                for index, child_value in entries
            ]
        elif item_type:
            control.control_type = "lines"
        elif value_type is bool or get_origin(value_type) is Literal:
            control.control_type, control.choices = (
                "choice",
                [*map(format_value, get_args(value_type) or (True, False))],
            )
        elif value_type is SecretStr and not is_public_field(str(key_path[-1])):
            control.control_type = "secret"
        return control

    def _get_inherited_values(self, key_path: KeyPath) -> SettingValues:
        """Return the job's settings merged with the overrides of the domain's parent domains."""
        overrides = self._values["overrides"]
        parent_domains = sorted(
            (domain for domain in overrides if str(key_path[1]).endswith(f".{domain}")), key=len
        )
        layers = (self._values, *(overrides[domain] for domain in parent_domains))
        return reduce(merge_values, (layer for layer in layers if isinstance(layer, dict)), self._base_values)


def _get_value(values: Any, name: str) -> Any:
    return values.get(name, UNSET) if isinstance(values, dict) else UNSET


def _format_seeds(seeds: Any) -> str:
    """Format one URL per line, or CSV if any seed has its own settings."""
    if not isinstance(seeds, list) or not any(isinstance(seed, dict) for seed in seeds):
        return format_value(seeds).strip()
    writer = csv.DictWriter(
        text := io.StringIO(), Seed.model_fields, extrasaction="ignore", lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(seed if isinstance(seed, dict) else {"url": seed} for seed in seeds)
    return text.getvalue()

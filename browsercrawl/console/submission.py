"""Parses settings submitted over HTTP, and checks them against the server's permissions."""

import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from browsercrawl.console.permissions import RESERVED_SETTINGS, Permissions
from browsercrawl.console.store import ConsoleStore
from browsercrawl.errors import UsageError
from browsercrawl.settings.base import Section
from browsercrawl.settings.files import restrict_file_access
from browsercrawl.settings.layer import SettingsLayer
from browsercrawl.settings.loading import dump_settings, load_stored_settings, validate_layers
from browsercrawl.settings.model import Settings
from browsercrawl.settings.page import STEPS, PageSettings
from browsercrawl.settings.profiles import load_file_layers, parse_document
from browsercrawl.settings.secrets import WITHHELD_PREFIX, SecretReference
from browsercrawl.settings.yaml_reader import MAX_DEPTH, KeyPath
from browsercrawl.util import urls

SettingValues = dict[str, Any]
_ERROR_MESSAGE = re.compile(r"(?:job(?:: `seeds`)?(?:, line (\d+))?: )?(?:([\w.\[\]-]+): )?(.*)")


@dataclass(frozen=True)
class Problem:
    message: str
    field: str | None = None
    line: int | None = None


def parse_problems(error: Exception) -> list[Problem]:
    """Split each line of a settings error into its message, field and line number."""
    problems = []
    for message in str(error).split("\n"):
        line, field, text = _ERROR_MESSAGE.match(message).groups()  # type: ignore[union-attr]
        field = "seeds" if message.startswith("job: `seeds`") else field
        problems.append(Problem(text, field, int(line) if line else None))
    return problems


@dataclass(frozen=True)
class Submission:
    settings: Settings
    values: SettingValues
    """The non-default values, with passwords in plain text."""

    def extract_passwords(self) -> tuple[SettingValues, dict[str, str]]:
        """Return the values with each password replaced by a generated name, and the passwords by name."""
        values, passwords = get_non_default_values(self.settings), {}
        for key_path, password in _iter_passwords(self.settings):
            name = WITHHELD_PREFIX + secrets.token_hex(8).upper()
            passwords[name] = password
            _set_value(values, key_path, {"withheld": name})
        return values, passwords

    def check_required_settings(self) -> Submission:
        required_settings = {
            "seeds": "enter at least one URL to start from",
            "contact": "enter the URL of a page that tells site owners who you are and how to contact you",
        }
        if errors := [
            f"{name}: {hint}." for name, hint in required_settings.items() if name not in self.values
        ]:
            raise UsageError("\n".join(errors))
        return self


def parse_submission(
    source: SettingValues | str, permissions: Permissions, store: ConsoleStore
) -> Submission:
    """`source` is a job file's YAML text, or its values. Raises UsageError."""
    values, lines = _parse_job_text(source) if isinstance(source, str) else (dict(source), {})
    _check_depth(values)
    values.pop("format_version", None)
    profile = values.pop("extends", None)
    layers = load_file_layers(store.get_profile_file(str(profile))) if profile else []
    with restrict_file_access(permissions.get_file_error):
        layers.append(layer := SettingsLayer("job", permissions.root, lines).read(values))
        settings = validate_layers(layers, lambda value, key_path: value)
    if errors := [
        layer.format_error(*violation) for violation in _find_violations(settings, permissions, store)
    ]:
        raise UsageError("\n".join(errors[:10]))
    values = get_non_default_values(settings)
    for key_path, password in _iter_passwords(settings):
        _set_value(values, key_path, password)
    return Submission(settings, values)


def get_non_default_values(settings: Settings) -> SettingValues:
    values = _remove_defaults(dump_settings(settings), dump_settings(Settings()))
    return {name: value for name, value in values.items() if name not in RESERVED_SETTINGS}


def locate_missing_passwords(store: ConsoleStore, job: str) -> dict[str, str]:
    """Map each setting whose password was erased to that password's name."""
    names = store.get_missing_passwords(job)
    return {
        ".".join(map(str, path)): value.name
        for path, value in (
            _walk_settings(load_stored_settings(store.get_submitted_file(job))) if names else ()
        )
        if isinstance(value, SecretReference) and value.name in names
    }


def get_setting_name(key_path: KeyPath) -> str:
    """Return the dotted name that `Permissions` uses: without list indexes or the override domain."""
    relative_path = key_path[2:] if key_path[0] == "overrides" and key_path[2:] else key_path
    return ".".join(key for key in relative_path if isinstance(key, str))


def _parse_job_text(text: str) -> tuple[SettingValues, dict[KeyPath, int]]:
    document = parse_document(text.encode(errors="surrogatepass"), Path("job"))
    if not isinstance(document.value, dict | None):
        raise UsageError("A job file must be a YAML mapping, with lines such as `max_pages: 100`.")
    return document.value or {}, document.lines


def _check_depth(value: Any, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise UsageError(f"The settings are nested more than {MAX_DEPTH} deep. Flatten them.")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth + 1)


def _remove_defaults(values: SettingValues, defaults: Mapping[str, Any]) -> SettingValues:
    return {
        name: _remove_defaults(value, default) if isinstance(default, dict) and default else value
        for name, value in values.items()
        if value != (default := defaults.get(name))
    }


def _set_value(values: SettingValues, key_path: KeyPath, value: Any) -> None:
    parent: Any = values
    for key in key_path[:-1]:
        parent = parent[key]
    parent[key_path[-1]] = value


def _iter_passwords(settings: Settings) -> Iterator[tuple[KeyPath, str]]:
    return (
        (key_path, value.get_secret_value())
        for key_path, value in _walk_settings(settings)
        if type(value) is SecretStr
    )


def _iter_changed_fields(section: Section) -> Iterator[tuple[str, Any]]:
    for name, field in type(section).model_fields.items():
        if (
            name in section.model_fields_set - {"seeds"}
            and (value := getattr(section, name)) != field.default
        ):
            yield field.alias or name, value


def _walk_settings(value: Any, key_path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    yield key_path, value
    items: Any = ()
    if isinstance(value, Section):
        items = _iter_changed_fields(value)
    elif isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield from _walk_settings(item, (*key_path, key))


def _find_violations(
    settings: Settings, permissions: Permissions, store: ConsoleStore
) -> Iterator[tuple[KeyPath, str]]:
    for index, seed in enumerate(settings.seeds):
        if reason := permissions.get_address_error(urls.split_url(seed.url).host):
            yield ("seeds", index), reason
    for key_path, value in _walk_settings(settings):
        if isinstance(value, Section):
            yield from _find_restricted_settings(value, key_path, permissions)
        elif isinstance(value, SecretReference):
            if value.source == "env" and value.name not in permissions.variables:
                yield (
                    key_path,
                    f"only `browsercrawl serve --allow-env {value.name}` allows this variable",
                )
            elif value.source == "withheld" and value.name not in store.state.passwords:
                yield key_path, "the console has no stored value for this secret. Enter it again"


def _find_restricted_settings(
    section: Section, key_path: KeyPath, permissions: Permissions
) -> Iterator[tuple[KeyPath, str]]:
    for name, value in _iter_changed_fields(section):
        dotted_name = get_setting_name((*key_path, name))
        has_plugin_step = (
            isinstance(section, PageSettings) and name == "steps" and not set(value) <= set(STEPS)
        )
        if dotted_name in RESERVED_SETTINGS:
            yield (*key_path, name), RESERVED_SETTINGS[dotted_name]
        elif not permissions.is_setting_allowed(type(section), dotted_name) or (
            has_plugin_step and dotted_name not in permissions.settings
        ):
            yield (
                (*key_path, name),
                f"only `browsercrawl serve --allow-setting {dotted_name}` allows this setting",
            )

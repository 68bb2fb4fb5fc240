"""One source of settings, converted to the model's names and structure so that it can be merged."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import SecretStr

from browsercrawl.errors import UsageError
from browsercrawl.settings import coercion, schema
from browsercrawl.settings.base import Section
from browsercrawl.settings.files import read_file, resolve_path
from browsercrawl.settings.model import Settings
from browsercrawl.settings.overrides import CUMULATIVE_SETTINGS
from browsercrawl.settings.scope import Seed
from browsercrawl.settings.secrets import SecretReference
from browsercrawl.settings.sections import is_bucket_url
from browsercrawl.settings.seed_list import SKIPPED_KEY, parse_seed_or_directive, read_seeds
from browsercrawl.settings.url_input import parse_user_url
from browsercrawl.settings.yaml_reader import KeyPath, read_yaml

_SECTIONS_WITH_SECRETS = ("credentials", "client_certificates", "logins", "signing")
_COMMA_SEPARATED_SETTINGS = (
    "allow_private",
    "processors",
    "robots_tokens",
    "steps",
    "reject",
    "reject_media_types",
)
_SECRET_SYNTAX_HINT = "Write the secret in quotes, or as {env: NAME} or {file: PATH}"


class SettingsLayer:
    """`name` identifies the source in error messages. Relative paths start at `base_directory`."""

    def __init__(
        self, name: str, base_directory: Path = Path(), lines: Mapping[KeyPath, int] | None = None
    ) -> None:
        self.values: dict[str, Any] = {}
        self._name = name
        self._base_directory = base_directory
        self._source_lines = lines or {}
        self._lines: dict[KeyPath, int] = {}

    def read(self, raw: Mapping[str, Any]) -> SettingsLayer:
        self.values = self._convert_section(Settings, raw, (), ())
        if is_bucket_url(out := self.values.get("out")):
            self.values |= {"bucket": out, "out": None}
        elif out:
            self.values.setdefault("bucket", None)
        if isinstance(signing := self.values.get("signing"), dict) and signing.get("key"):
            self.values.setdefault("wacz", True)  # set here, to override a stored job's `wacz: false`
        return self

    def format_error(self, key_path: KeyPath, message: str) -> str:
        """Prefix `message` with the setting's name, and the file and line or the flag that set it."""
        line_numbers = (self._lines.get(key_path[:length]) for length in range(len(key_path), 0, -1))
        line = next(filter(None, line_numbers), None)
        source = f"{self._name}, line {line}" if line else self._name
        setting = (
            ""
            if schema.normalize_key(self._name) == schema.normalize_key(format_key_path(key_path))
            else format_key_path(key_path)
        )
        return ": ".join(filter(None, (source, setting, message))) + ("" if message.endswith("?") else ".")

    def _convert_with_location(
        self, annotation: Any, raw: Any, key_path: KeyPath, source_path: KeyPath
    ) -> Any:
        """`key_path` uses the model's names, and `source_path` the keys as written in the source."""
        if source_path in self._source_lines:
            self._lines[key_path] = self._source_lines[source_path]
        try:
            return self._convert_value(annotation, raw, key_path, source_path)
        except ValueError as error:
            raise UsageError(self.format_error(key_path, str(error))) from None

    def _convert_value(self, annotation: Any, raw: Any, key_path: KeyPath, source_path: KeyPath) -> Any:
        allowed_types = schema.get_allowed_types(annotation)
        if raw is None or (schema.is_optional(annotation) and coercion.is_null_literal(raw, allowed_types)):
            return None
        if not self._source_lines and coercion.is_inline_yaml(raw, allowed_types):
            raw = read_yaml(raw).value
        if key_path == ("seeds",):
            return self._convert_seeds(raw, source_path)
        if isinstance(raw, Section):
            raw = {name: getattr(raw, name) for name in raw.model_fields_set}
        value_type = coercion.select_type(raw, allowed_types)
        if (
            key_path[0] in _SECTIONS_WITH_SECRETS
            and isinstance(raw, Mapping)
            and _has_unknown_key_without_value(raw, value_type)
        ):
            raise ValueError(
                "a name has no value. Put single quotes around a password, and a space after `:`"
            )
        if schema.is_section(value_type):
            return (
                self._convert_section(value_type, raw, key_path, source_path)
                if isinstance(raw, Mapping)
                else raw
            )
        if get_origin(value_type) is list:
            return self._convert_list(get_args(value_type)[0], raw, key_path, source_path)
        if get_origin(value_type) is dict and isinstance(raw, Mapping):
            return self._convert_mapping(get_args(value_type)[1], raw, key_path, source_path)
        if value_type is SecretStr:
            return self._convert_secret(raw)
        if (
            value_type is Path
            and isinstance(raw, str | Path)
            and not (key_path == ("out",) and is_bucket_url(raw))
        ):
            is_command = (
                key_path == ("browser",) and "/" not in str(raw) and not (self._base_directory / raw).exists()
            )
            return Path(raw) if is_command else self._resolve_path(raw)
        return coercion.coerce_scalar(value_type, raw)

    def _convert_section(
        self, section: type[Section], raw: Mapping[str, Any], key_path: KeyPath, source_path: KeyPath
    ) -> Any:
        values: dict[str, Any] = {}
        for key, value in raw.items():
            first_key, dot, remaining_keys = str(key).partition(".")
            name = schema.get_names_by_key(section).get(schema.normalize_key(first_key))
            if line := self._source_lines.get((*source_path, key)):
                self._lines[(*key_path, name or first_key, *([remaining_keys] if dot else []))] = line
            if name is None:
                hint = schema.format_unknown_setting_hint(remaining_keys or first_key, section)
                raise UsageError(
                    self.format_error((*key_path, str(key)), f"there is no such setting. {hint}")
                )
            annotation = schema.get_fields(section)[name].annotation
            if dot:
                value = _expand_dotted_key(name, remaining_keys, value)
            converted = self._convert_with_location(annotation, value, (*key_path, name), (*source_path, key))
            if name in values and not (isinstance(converted, dict) and isinstance(values[name], dict)):
                raise UsageError(self.format_error((*key_path, name), "it is set twice. Keep one of the two"))
            if converted is not None or schema.is_optional(annotation):
                values = merge_values(values, {name: converted})
        return values

    def _convert_list(self, item_type: Any, raw: Any, key_path: KeyPath, source_path: KeyPath) -> list[Any]:
        if isinstance(raw, str):
            raw = (
                re.findall(r"[^,\s]+", raw)
                if key_path[-1] in _COMMA_SEPARATED_SETTINGS
                else [raw]
                if raw
                else []
            )
        items = raw if isinstance(raw, list | tuple | set) else [raw]
        return [
            self._convert_with_location(item_type, value, (*key_path, index), (*source_path, index))
            for index, value in enumerate(items)
            if value is not None
        ]

    def _convert_mapping(
        self, item_type: Any, raw: Mapping[str, Any], key_path: KeyPath, source_path: KeyPath
    ) -> dict[str, Any]:
        return {
            key: self._convert_with_location(item_type, value, (*key_path, key), (*source_path, key))
            for key, value in raw.items()
        }

    def _convert_seeds(self, raw: Any, source_path: KeyPath) -> list[Any]:
        """Returns absolute URLs, directives and per-seed mappings. Seed files are expanded."""
        if isinstance(raw, str):
            raw = raw.split() if "\n" not in raw else read_seeds(raw.encode(), f"{self._name}: `seeds`")
        seeds: list[Any] = []
        for index, item in enumerate(
            raw if isinstance(raw, Iterable) and not isinstance(raw, Mapping) else [raw]
        ):
            key_path = ("seeds", len(seeds))
            if line := self._source_lines.get((*source_path, index)):
                self._lines[key_path] = line
            try:
                seeds += self._convert_seed(item, key_path, (*source_path, index))
            except ValueError as error:
                raise UsageError(self.format_error(key_path, str(error))) from None
        return seeds

    def _convert_seed(self, raw: Any, key_path: KeyPath, source_path: KeyPath) -> list[Any]:
        if raw is None:
            return []
        if isinstance(raw, str):
            return [parse_seed_or_directive(raw)]
        if isinstance(raw, Mapping) and list(raw) == ["file"]:
            path = self._resolve_path(str(raw["file"]))
            return read_seeds(read_file(path, "seed list"), str(path))
        if isinstance(raw, Mapping) and list(raw) == [SKIPPED_KEY]:
            return [{SKIPPED_KEY: str(raw[SKIPPED_KEY])}]
        seed = self._convert_with_location(Seed, raw, key_path, source_path)
        if not isinstance(seed, dict) or not isinstance(seed.get("url"), str):
            raise ValueError("a seed is a URL, a mapping with a `url`, or {file: PATH} for a seed list")
        return [seed | {"url": parse_user_url(seed["url"])}]

    def _convert_secret(self, raw: Any) -> Any:
        if isinstance(raw, str):
            if re.fullmatch(r"\$\{\w+\}", raw):
                raise ValueError("variables are not expanded. Write it as {env: NAME}")
            return coercion.coerce_scalar(str, raw)
        if isinstance(raw, SecretStr):
            return raw
        if not isinstance(raw, Mapping) or len(raw) != 1:
            raise ValueError(f"this is not a secret. {_SECRET_SYNTAX_HINT}")
        ((source, name),) = ((str(key).lower(), value) for key, value in raw.items())
        if source not in ("env", "file", "withheld") or not isinstance(name, str | Path):
            raise ValueError(f"this is not a secret. {_SECRET_SYNTAX_HINT}")
        if source != "file" and not re.fullmatch(r"[A-Za-z_]\w*", str(name)):
            raise ValueError("`env` takes the name of an environment variable, with no $, and not its value")
        return SecretReference(source, str(self._resolve_path(name) if source == "file" else name))

    def _resolve_path(self, raw: str | Path) -> Path:
        return resolve_path(self._base_directory, raw)


def format_key_path(key_path: KeyPath) -> str:
    """The dotted name for error messages. List indexes start at 1."""
    name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in key_path)
    return name.removeprefix(".")


def merge_values(lower: Mapping[str, Any], higher: Mapping[str, Any]) -> dict[str, Any]:
    """Merge sections recursively and concatenate `CUMULATIVE_SETTINGS`. Otherwise `higher` wins."""
    values = dict(lower)
    for key, value in higher.items():
        are_sections = isinstance(value, dict) and isinstance(values.get(key), dict)
        if are_sections:
            values[key] = merge_values(values[key], value)
        elif key in CUMULATIVE_SETTINGS and isinstance(value, list) and value:
            # The higher layer's items come first, so that an invalid one keeps its index in messages.
            newest = set(map(str, value))
            values[key] = value + [item for item in values.get(key) or [] if str(item) not in newest]
        else:
            values[key] = value
    return values


def _has_unknown_key_without_value(raw: Mapping[str, Any], value_type: Any) -> bool:
    """In a flow mapping, the text after a comma in a password becomes a key, which must not be printed."""
    known = schema.get_names_by_key(value_type) if schema.is_section(value_type) else {}
    return any(value is None and schema.normalize_key(str(key)) not in known for key, value in raw.items())


def _expand_dotted_key(name: str, remaining_keys: str, value: Any) -> dict[str, Any]:
    """The mapping that `name.remaining_keys: value` assigns to `name`."""
    if name != "overrides":
        return {remaining_keys: value}
    # Domains have dots too, so the setting is found from the right.
    parts = remaining_keys.split(".")
    settings = {schema.normalize_key(setting) for setting, _ in schema.iterate_settings()}
    for start in range(1, len(parts)):
        if schema.normalize_key(setting := ".".join(parts[start:])) in settings:
            return {".".join(parts[:start]): {setting: value}}
    is_mapping = isinstance(value, Mapping) or str(value).startswith("{")
    return {remaining_keys: value} if is_mapping else {".".join(parts[:-1]): {parts[-1]: value}}

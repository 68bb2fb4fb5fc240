"""Converts Pydantic validation errors to messages with the source location and a fix."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from browsercrawl.errors import UsageError
from browsercrawl.settings.layer import SettingsLayer
from browsercrawl.settings.overrides import CUMULATIVE_SETTINGS
from browsercrawl.settings.yaml_reader import KeyPath

_MAX_REPORTED_ERRORS = 10
_EXPECTED_SECTION = "this is a group of settings. Put `name: value` lines under it, indented"
_EXPECTED_INTEGER = "{shown} is not a whole number. Write it in digits"
_EXPECTED_BOOLEAN = "{shown} is neither true nor false. Write one of those"
_EXPECTED_NUMBER = "{shown} is not a number. Write it in digits"
_MESSAGE_TEMPLATES = {
    "missing": "this is required. Add it",
    "greater_than": "{shown} is too small. Write more than {gt:g}, or leave the setting out",
    "greater_than_equal": "{shown} is too small. Write {ge:g} or more, or leave the setting out",
    "less_than_equal": "{shown} is too large. Write {le:g} or less",
    "int_parsing": _EXPECTED_INTEGER,
    "int_type": _EXPECTED_INTEGER,
    "int_from_float": _EXPECTED_INTEGER,
    "float_parsing": _EXPECTED_NUMBER,
    "float_type": _EXPECTED_NUMBER,
    "bool_parsing": _EXPECTED_BOOLEAN,
    "bool_type": _EXPECTED_BOOLEAN,
    "string_type": "a single string was expected. Put it in single quotes",
    "string_too_short": "it is empty. Give it a value, or leave the setting out",
    "too_short": "it is empty. Give it a value, or leave the setting out",
    "model_type": _EXPECTED_SECTION,
    "dict_type": _EXPECTED_SECTION,
    "path_type": "one path was expected. Write it in single quotes",
    "ip_any_network": "{shown} is not a network. Write one address, or a CIDR range such as 10.0.0.0/8",
}


def make_usage_error(error: ValidationError, layers: Sequence[SettingsLayer]) -> UsageError:
    details = error.errors()
    lines = [
        format_setting_error(layers, _get_key_path(detail), _format_pydantic_error(detail))
        for detail in details[:_MAX_REPORTED_ERRORS]
    ]
    if len(details) > _MAX_REPORTED_ERRORS:
        lines.append(f"There are {len(details) - _MAX_REPORTED_ERRORS:,} more like these.")
    return UsageError("\n".join(lines))


def format_setting_error(layers: Sequence[SettingsLayer], key_path: KeyPath, message: str) -> str:
    """Format `message` with the location in the layer that supplied the value at `key_path`."""
    if len(key_path) > 1 and key_path[0] in CUMULATIVE_SETTINGS:
        return _format_cumulative_error(layers, str(key_path[0]), int(key_path[1]), message)
    return max(reversed(layers), key=lambda layer: _get_matching_depth(layer.values, key_path)).format_error(
        key_path, message
    )


def _format_cumulative_error(layers: Sequence[SettingsLayer], name: str, index: int, message: str) -> str:
    """A cumulative list is concatenated from all layers, starting with the highest."""
    for layer in reversed(layers):
        if index < (length := len(layer.values.get(name, []))):
            return layer.format_error((name, index), message)
        index -= length
    return SettingsLayer("").format_error((name,), message)


def _get_matching_depth(values: Any, key_path: KeyPath) -> int:
    for depth, part in enumerate(key_path):
        if isinstance(values, list):
            return len(key_path)  # all items of a list come from one layer
        if not isinstance(values, dict) or part not in values:
            return depth
        values = values[part]
    return len(key_path)


def _get_key_path(detail: ErrorDetails) -> KeyPath:
    return tuple(part for part in detail["loc"] if part != "[key]")


def _format_pydantic_error(detail: ErrorDetails) -> str:
    context = detail.get("ctx", {})
    if detail["type"] == "value_error":
        return str(context["error"])
    # Only the templates for numbers, booleans and networks quote the value, which is never a secret.
    value = detail["input"]
    quoted_value = f"`{str(value)[:80]}`" if isinstance(value, str | int | float) else "this"
    template = _MESSAGE_TEMPLATES.get(detail["type"])
    return template.format(shown=quoted_value, **context) if template else detail["msg"].lower()

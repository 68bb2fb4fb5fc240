"""Converts text from YAML, flags and environment variables to the types of the settings."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import JsonValue, SecretStr

from browsercrawl.settings import schema
from browsercrawl.settings.files import check_decoded
from browsercrawl.settings.quantities import parse_count
from browsercrawl.settings.yaml_reader import PlainScalar

_NO_LIMIT = ("", "none", "null", "unlimited")


def is_null_literal(raw: Any, allowed_types: list[Any]) -> bool:
    is_number = int in allowed_types or float in allowed_types
    return isinstance(raw, str) and raw.lower() in (_NO_LIMIT if is_number else ("", "null"))


def is_inline_yaml(raw: Any, allowed_types: list[Any]) -> bool:
    """Whether the text of a flag or a variable is a YAML list, mapping or secret reference."""
    if not isinstance(raw, str):
        return False
    if SecretStr in allowed_types:
        return bool(re.fullmatch(r"\{\s*(env|file): .*\}", raw))
    is_collection = any(
        schema.is_section(value_type) or get_origin(value_type) in (list, dict)
        for value_type in allowed_types
    )
    return is_collection and raw[:1] + raw[-1:] in ("[]", "{}")


def select_type(raw: Any, allowed_types: list[Any]) -> Any:
    def matches_shape(value_type: Any) -> bool:
        if schema.is_section(value_type) or get_origin(value_type) is dict:
            return isinstance(raw, Mapping)
        return (get_origin(value_type) is list) == isinstance(raw, list | tuple)

    return next(
        (
            value_type
            for value_type in allowed_types
            if value_type is not type(None) and matches_shape(value_type)
        ),
        allowed_types[0],
    )


def coerce_scalar(value_type: Any, raw: Any) -> Any:
    if value_type is JsonValue or value_type is Any:
        return _coerce_json(raw)
    if get_origin(value_type) is Literal:
        return _coerce_choice(get_args(value_type), raw)
    if value_type is int:
        return parse_count(raw)
    if isinstance(raw, str):
        check_decoded(raw)
        return str(raw)
    return raw


def _coerce_choice(choices: tuple[Any, ...], raw: Any) -> Any:
    choices_by_key = {schema.normalize_key(str(choice)): choice for choice in choices}
    key = schema.normalize_key(str(raw))
    if key in ("no", "off", "false"):
        key = next((word for word in ("none", "never") if word in choices_by_key), key)
    if key not in choices_by_key:
        names = [str(choice) for choice in choices]
        raise ValueError(
            f"`{raw}` is not a choice. {schema.format_suggestion(str(raw), names)}"
            f"Choose from {', '.join(names)}"
        )
    return choices_by_key[key]


def _coerce_json(raw: Any) -> Any:
    """Apply YAML's implicit typing to a value that has no schema, such as a plug-in's options."""
    if isinstance(raw, Mapping):
        return {key: _coerce_json(value) for key, value in raw.items()}
    if isinstance(raw, list):
        return [_coerce_json(value) for value in raw]
    if isinstance(raw, PlainScalar):
        with contextlib.suppress(ValueError):
            return json.loads(raw.lower())
    return str(raw) if isinstance(raw, str) else raw

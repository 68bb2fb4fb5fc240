"""Introspection of the settings model: names, types and suggestions for misspelt names."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from browsercrawl.settings.base import Section
from browsercrawl.settings.model import Settings

# Other crawlers' names for these settings, which fuzzy matching would not find.
_SYNONYMS = {
    "profile": "extends",
    "url": "seeds",
    "urls": "seeds",
    "starturls": "seeds",
    "depth": "max_hops",
    "maxdepth": "max_hops",
    "limit": "max_pages",
    "pagelimit": "max_pages",
    "scopetype": "scope",
    "output": "out",
    "from": "email",
    "concurrency": "workers",
    "sizelimit": "limits.bytes",
    "timelimit": "limits.seconds",
    "domains": "overrides",
}


def normalize_key(name: str) -> str:
    """A name without the differences between snake_case, kebab-case, camelCase and capitals."""
    return re.sub(r"[-_\s]", "", name).lower()


@cache
def get_fields(section: type[Section]) -> dict[str, FieldInfo]:
    """A section's fields, keyed by the names that users write."""
    return {field.alias or name: field for name, field in section.model_fields.items()}


@cache
def get_names_by_key(section: type[Section]) -> dict[str, str]:
    return {normalize_key(name): name for name in get_fields(section)}


def starts_with_setting_name(dotted_name: str) -> bool:
    """Whether the first part of a name, however spelt, is a top-level setting or group."""
    return normalize_key(dotted_name.partition(".")[0]) in get_names_by_key(Settings)


def get_allowed_types(annotation: Any) -> list[Any]:
    """The plain types that an annotation allows."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return get_allowed_types(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [plain for member in get_args(annotation) for plain in get_allowed_types(member)]
    return [annotation]


def is_optional(annotation: Any) -> bool:
    return NoneType in get_allowed_types(annotation)


def is_section(value_type: Any) -> bool:
    return isinstance(value_type, type) and get_origin(value_type) is None and issubclass(value_type, Section)


def iterate_settings(section: type[Section] = Settings, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield the dotted name and field of every setting, recursing into sections."""
    for name, field in get_fields(section).items():
        if isinstance(field.default, Section):
            yield from iterate_settings(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def find_closest_match(word: str, candidates: Iterable[str], cutoff: float = 0.7) -> str | None:
    candidates_by_key = {normalize_key(candidate): candidate for candidate in candidates}
    matches = difflib.get_close_matches(normalize_key(word)[:100], candidates_by_key, n=1, cutoff=cutoff)
    return candidates_by_key[matches[0]] if matches else None


def format_suggestion(word: str, candidates: Iterable[str]) -> str:
    """ "Did you mean ...? " for the closest candidate, or an empty string."""
    match = find_closest_match(word, candidates, cutoff=0.6)
    return f"Did you mean `{match}`? " if match else ""


def format_unknown_setting_hint(name: str, section: type[Section]) -> str:
    """Suggest a setting for `name`, which `section` does not have."""
    all_names = [dotted_name for dotted_name, _ in iterate_settings()]
    namesakes = [
        f"`{dotted_name}`"
        for dotted_name in all_names
        if normalize_key(dotted_name.rpartition(".")[2]) == normalize_key(name)
    ]
    if namesakes:
        return f"It belongs elsewhere: did you mean {' or '.join(namesakes)}?"
    by_last_part: Mapping[str, str] = {
        dotted_name.rpartition(".")[2]: dotted_name for dotted_name in all_names
    }
    match = (
        (_SYNONYMS.get(normalize_key(name)) if section is Settings else None)
        or find_closest_match(name, get_fields(section), cutoff=0.75)
        or find_closest_match(name, all_names, cutoff=0.85)
        or by_last_part.get(find_closest_match(name, by_last_part, cutoff=0.75) or "")
    )
    if match:
        return f"Did you mean `{match}`?"
    if section is Settings:
        return "docs/settings.md lists them all"
    return f"Here you can set {', '.join(get_fields(section))}"

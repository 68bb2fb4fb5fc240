"""Parses YAML into strings, lists and mappings with line numbers. `coercion` types the strings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 100_000

KeyPath = tuple[str | int, ...]
_NULLS = ("", "~", "null", "Null", "NULL")
_HINTS = {
    "found character": "Indent with spaces, and put single quotes around a value that begins with a symbol",
    "found unknown escape": "Put a regular expression or a Windows path in single quotes, not double",
    "did not find expected hex": "Put a regular expression or a Windows path in single quotes, not double",
}
_DEFAULT_HINT = "Check the indentation, and put single quotes around values with : # [ { * in them"


class YamlError(ValueError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class PlainScalar(str):
    """An unquoted scalar, which may represent a number or a boolean."""


@dataclass(frozen=True)
class YamlDocument:
    value: Any
    lines: dict[KeyPath, int]


def read_yaml(text: str, *, is_pure: bool = False) -> YamlDocument:
    """Raises YamlError, whose message quotes no value: any of them could be a password."""
    builder = _DocumentBuilder(YAML(typ="safe", pure=is_pure).parse(text))
    try:
        return YamlDocument(builder.build_document(), builder.lines)
    except MarkedYAMLError as error:
        problem = str(error.problem).partition(", but found")[0]
        if problem == "found unexpected ':'" and not is_pure:  # the C parser rejects `[https://a.example]`
            return read_yaml(text, is_pure=True)
        # An unclosed quote or bracket is only noticed further on, so point to where it opened.
        is_unclosed = error.context_mark and "block" not in str(error.context)
        mark = error.context_mark if is_unclosed else error.problem_mark
        hint = next((hint for start, hint in _HINTS.items() if problem.startswith(start)), _DEFAULT_HINT)
        raise YamlError(mark.line + 1, f"this is not valid YAML: {problem}. {hint}") from None
    except YAMLError:
        line = next(
            (n for n, row in enumerate(text.splitlines(), 1) if not row.expandtabs().isprintable()), 1
        )
        raise YamlError(line, "there is a control character here. Save the file as plain text") from None


class _DocumentBuilder:
    def __init__(self, stream: Iterator[Any]) -> None:
        self._events = stream
        self._anchors: dict[str, tuple[Any, int]] = {}  # each with the number of values in it
        self._value_count = 0
        self._aliased_value_count = 0
        self.lines: dict[KeyPath, int] = {}

    def build_document(self) -> Any:
        value = None
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                next_value = self._build_node(event, ())
                if value is not None and next_value is not None:
                    raise YamlError(
                        _get_line_number(event), "a second document begins here. Remove the `---` above it"
                    )
                value = value if next_value is None else next_value
        return value

    def _build_node(self, event: Any, key_path: KeyPath) -> Any:
        self.lines.setdefault(key_path, _get_line_number(event))
        if isinstance(event, events.AliasEvent):
            return self._resolve_alias(event)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise YamlError(
                _get_line_number(event), "`!` begins a YAML tag. Put single quotes around the value"
            )
        if len(key_path) > MAX_DEPTH:
            raise YamlError(_get_line_number(event), f"this is nested more than {MAX_DEPTH} deep. Flatten it")
        values_before = self._value_count
        self._value_count += 1
        value: Any
        if isinstance(event, events.ScalarEvent):
            value = _build_scalar(event)
        elif isinstance(event, events.SequenceStartEvent):
            value = [
                self._build_node(item, (*key_path, index))
                for index, item in enumerate(self._iterate_children())
            ]
        else:
            value = self._build_mapping(key_path)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._value_count - values_before)
        return value

    def _iterate_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _build_mapping(self, key_path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._iterate_children():
            if not isinstance(event, events.ScalarEvent):
                raise YamlError(
                    _get_line_number(event), f"a setting's name was expected here. {_DEFAULT_HINT}"
                )
            key = event.value
            if key in mapping:
                first = self.lines[(*key_path, key)]
                raise YamlError(
                    _get_line_number(event), f"`{key}` was already set on line {first}. Keep one of the two"
                )
            self.lines[(*key_path, key)] = _get_line_number(event)
            mapping[key] = self._build_node(next(self._events), (*key_path, key))
        merged = mapping.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise YamlError(
                    self.lines[(*key_path, "<<")], "`<<` must be followed by the alias of a mapping"
                )
            mapping = defaults | mapping
        return mapping

    def _resolve_alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise YamlError(
                _get_line_number(event), "`*` begins a YAML alias. Put single quotes around the value"
            )
        value, size = self._anchors[event.anchor]
        self._value_count += size
        self._aliased_value_count += size
        if self._aliased_value_count > MAX_ALIASED_VALUES:
            message = f"aliases expand to more than {MAX_ALIASED_VALUES:,} values. Use fewer of them"
            raise YamlError(_get_line_number(event), message)
        return value


def _build_scalar(event: Any) -> str | None:
    if event.style or event.tag:
        return str(event.value)
    return None if event.value in _NULLS else PlainScalar(event.value)


def _get_line_number(event: Any) -> int:
    return int(event.start_mark.line) + 1

"""A Heritrix configuration as a graph of beans, independent of the file format."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from browsercrawl.settings.files import check_file_access, decode_text, read_file

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


@dataclass(eq=False)
class Bean:
    """Tracks which properties were read, so that the others can be reported as not converted.

    A property holds text, a bean, None, or a list or dict of those.
    """

    java_class: str
    id: str | None
    source: str  # file and line
    properties: dict[str, Any] = field(default_factory=dict)
    read_properties: set[str] = field(default_factory=set)
    is_handled: bool = False
    is_reported: bool = False

    @property
    def class_name(self) -> str:
        return self.java_class.rpartition(".")[2]

    @property
    def name(self) -> str:
        return self.id or self.class_name

    @property
    def is_third_party(self) -> bool:
        return "." in self.java_class and not self.java_class.startswith(
            ("org.archive.", "org.springframework.")
        )

    def get_property(self, name: str) -> Any:
        self.is_handled = True
        self.read_properties.add(name)
        return self.properties.get(name)

    def get_text(self, name: str, default: str = "") -> str:
        value = self.get_property(name)
        return value.strip() if isinstance(value, str) else default

    def get_boolean(self, name: str, default: bool) -> bool:
        return parse_boolean(self.get_text(name), default)

    def get_list(self, name: str) -> list[Any]:
        value = self.get_property(name)
        if isinstance(value, dict):
            return list(value.values())
        return value if isinstance(value, list) else [value] if value else []

    def get_texts(self, name: str) -> list[str]:
        return [item.strip() for item in self.get_list(name) if isinstance(item, str) and item.strip()]

    def get_beans(self, name: str) -> list[Bean]:
        return [item for item in self.get_list(name) if isinstance(item, Bean)]

    def mark_reported(self) -> None:
        """Omit this bean and its inner beans from the report of unconverted beans: a note covers them."""
        for bean in find_reachable_beans([self], should_follow=lambda inner: inner.id is None):
            bean.is_reported = True


def parse_boolean(text: str, default: bool = False) -> bool:
    return _BOOLEANS.get(text.strip().lower(), default)


def is_file(path: Path, file_description: str) -> bool:
    return os.path.isfile(check_file_access(path, file_description))  # noqa: PTH113 - Path's raises for a name that is too long


def find_reachable_beans(
    roots: list[Bean], should_follow: Callable[[Bean], bool] = lambda bean: True
) -> list[Bean]:
    """The roots and the beans that they lead to, each once."""
    beans = list(roots)
    seen = set(beans)
    for bean in beans:
        for inner in _iterate_nested_beans(bean.properties):
            if inner not in seen and should_follow(inner):
                seen.add(inner)
                beans.append(inner)
    return beans


def _iterate_nested_beans(value: Any) -> Iterator[Bean]:
    if isinstance(value, Bean):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_nested_beans(item)


class HeritrixConfig:
    def __init__(self, beans: list[Bean], directory: Path) -> None:
        self.directory = directory
        self.beans = find_reachable_beans(beans)
        self.by_id = {bean.id: bean for bean in self.beans if bean.id}
        chains = [bean for bean in self.beans if bean.class_name.endswith("Chain")]
        self._in_chains = set(find_reachable_beans(chains) if chains else self.beans)

    def find_beans(self, *class_suffixes: str, default_id: str = "") -> list[Bean]:
        """Match by class name suffix, since institutions subclass beans, or else by `default_id`."""
        beans = [bean for bean in self.beans if bean.class_name.endswith(class_suffixes)]
        return beans or ([self.by_id[default_id]] if default_id in self.by_id else [])

    def find_processors(self, *class_suffixes: str, default_id: str = "") -> list[Bean]:
        """Like `find_beans`, but only those that Heritrix would run."""
        return [
            bean for bean in self.find_beans(*class_suffixes, default_id=default_id) if self.is_active(bean)
        ]

    def is_active(self, processor: Bean) -> bool:
        return processor in self._in_chains and parse_boolean(str(processor.properties.get("enabled")), True)

    def resolve_path(self, source: Any) -> Path:
        """The absolute path for a ConfigFile bean or a plain path string."""
        if isinstance(source, Bean):
            source.get_property("name")
        return (
            self.directory / (source.get_text("path") if isinstance(source, Bean) else str(source).strip())
        ).absolute()

    def read_text(self, source: Any) -> str:
        """The text of a ConfigString or a ConfigFile. Raises FileNotFoundError."""
        if isinstance(source, Bean) and source.class_name == "ConfigString":
            return source.get_text("value")
        if not is_file(path := self.resolve_path(source), "file"):
            raise FileNotFoundError(path)
        return decode_text(read_file(path, "file"))

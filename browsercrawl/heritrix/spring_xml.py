"""Heritrix 3's crawler-beans.cxml, with its imports, references, placeholders and overrides resolved."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from browsercrawl.errors import UsageError
from browsercrawl.heritrix.beans import Bean, HeritrixConfig, is_file
from browsercrawl.heritrix.job_builder import ConversionStatus, JobBuilder
from browsercrawl.heritrix.placeholders import PlaceholderResolver, parse_properties
from browsercrawl.heritrix.xml_reader import Element, get_local_name, read_xml
from browsercrawl.settings.files import decode_text, read_file

MAX_FILES = 100
MAX_VALUES = 1_000_000

_P_NAMESPACE = "{http://www.springframework.org/schema/p}"
_COLLECTIONS = ("list", "set", "array", "map", "props", "properties")
_IGNORED_ELEMENTS = ("description", "annotation-config", "meta", "qualifier")


class _BeanReference(NamedTuple):
    name: str


def read_spring_xml(root: Element, path: Path, job: JobBuilder) -> HeritrixConfig:
    try:
        return _SpringReader(path, job).read_configuration(root)
    except ValueError as error:
        raise UsageError(f"{path}: {error}.") from None
    except RecursionError:
        raise UsageError(f"{path}: its lists contain themselves, or nest too deep. Flatten them.") from None


class _SpringReader:
    def __init__(self, path: Path, job: JobBuilder) -> None:
        self._path = path
        self._job = job
        self._files = {path.resolve()}
        self._placeholders = PlaceholderResolver()
        self._beans: list[Bean] = []  # inner ones too
        self._definitions_by_name: dict[str, Any] = {}
        self._parents: dict[Bean, str] = {}
        self._merging: set[tuple[Bean, str]] = set()  # properties that add to their parent's
        self._value_count = 0

    def read_configuration(self, root: Element) -> HeritrixConfig:
        top_level = list(self._parse_definitions(root, self._path))
        # A later definition replaces an earlier one of the same id.
        top_level = [bean for bean in top_level if not bean.id or self._definitions_by_name[bean.id] is bean]
        for bean in self._beans:
            self._inherit_properties(bean)
        self._placeholders.defined = self._read_configurer_properties(top_level, "PlaceholderConfigurer")
        for bean in self._beans:
            bean.properties = self._resolve_value(bean.properties, bean)
        for key, value in self._read_configurer_properties(top_level, "PropertyOverrideConfigurer").items():
            self._apply_override(key, value)
        if names := self._placeholders.fallbacks_used:
            self._job.add_note(
                ConversionStatus.DIFFERENT,
                f"These variables were not read, so their fallbacks apply: {', '.join(sorted(names))}.",
            )
        return HeritrixConfig([bean for bean in top_level if not _is_collection(bean)], self._path.parent)

    def _parse_definitions(self, root: Element, path: Path) -> Iterator[Bean]:
        for element in root:
            name, source = get_local_name(element), f"{path.name}:{element.sourceline}"
            if name == "bean":
                bean = self._parse_bean(element, path)
                for alias in _get_bean_names(element):
                    self._definitions_by_name[alias] = bean
                if element.get("abstract") != "true":
                    yield bean
            elif name == "import":
                yield from self._parse_import(element.get("resource", ""), path, source)
            elif name == "beans" and not element.get("profile"):
                yield from self._parse_definitions(element, path)
            elif name == "alias":
                self._definitions_by_name[element.get("alias")] = _BeanReference(element.get("name"))
            elif name in _COLLECTIONS:
                self._definitions_by_name[element.get("id")] = self._parse_value(element, path)
            elif name in ("property-placeholder", "property-override"):
                class_name = (
                    "PlaceholderConfigurer" if name.endswith("holder") else "PropertyOverrideConfigurer"
                )
                yield Bean(class_name, None, source, {"location": element.get("location")})
            elif name not in _IGNORED_ELEMENTS:
                self._job.add_note(
                    ConversionStatus.DROPPED, f"<{name}> ({source}): this element is not read."
                )

    def _parse_import(self, resource: str, importer: Path, source: str) -> Iterator[Bean]:
        path = importer.parent / self._placeholders.expand_placeholders(resource).removeprefix("file:")
        if not is_file(path, "Heritrix job"):
            raise ValueError(
                f"{source} imports {path}, which is not a file. Copy it there, or remove the import"
            )
        if path.resolve() in self._files:
            self._job.add_note(
                ConversionStatus.UNUSED, f"<import> ({source}): {path.name} has been read already."
            )
            return
        self._files.add(path.resolve())
        if len(self._files) > MAX_FILES:
            raise ValueError(f"it imports more than {MAX_FILES} files. Join some of them")
        yield from self._parse_definitions(read_xml(path), path)

    def _parse_bean(self, element: Element, path: Path) -> Bean:
        first_name = next(iter(_get_bean_names(element)), None)
        bean = Bean(element.get("class", ""), first_name, f"{path.name}:{element.sourceline}")
        self._beans.append(bean)
        if parent := element.get("parent"):
            self._parents[bean] = parent
        for attribute, value in element.attrib.items():
            if attribute.startswith(_P_NAMESPACE):
                name = attribute.removeprefix(_P_NAMESPACE)
                bean.properties[name.removesuffix("-ref")] = (
                    _BeanReference(value) if name.endswith("-ref") else value
                )
        for child in element:
            if get_local_name(child) not in _IGNORED_ELEMENTS:
                name = child.get("name") or get_local_name(child)
                name = name[:1].lower() + name[1:]
                bean.properties[name] = self._parse_content(child, path)
                if any(map(_is_merging_collection, child)):
                    self._merging.add((bean, name))
        return bean

    def _parse_content(self, element: Element, path: Path) -> Any:
        """The value of a property or an entry, which is either an attribute or an element."""
        if reference := element.get("ref") or element.get("value-ref"):
            return _BeanReference(reference)
        inner = [child for child in element if get_local_name(child) not in (*_IGNORED_ELEMENTS, "key")]
        return self._parse_value(inner[0], path) if inner else element.get("value", element.text)

    def _parse_value(self, element: Element, path: Path) -> Any:
        match get_local_name(element):
            case "bean":
                return self._parse_bean(element, path)
            case "ref":
                return _BeanReference(element.get("bean") or element.get("local") or "")
            case "list" | "set" | "array":
                return [self._parse_value(child, path) for child in element]
            case "map" | "props" | "properties":
                return {
                    entry.get("key") or entry.findtext("{*}key/{*}value", ""): self._parse_content(
                        entry, path
                    )
                    for entry in element
                }
            case "null":
                return None
            case _:
                return element.text or ""

    def _inherit_properties(self, bean: Bean) -> None:
        if (parent_name := self._parents.pop(bean, None)) is None:
            return
        parent = self._get_definition(parent_name)
        if not isinstance(parent, Bean):
            self._job.add_note(ConversionStatus.DROPPED, f"its parent `{parent_name}` is not defined.", bean)
            return
        self._inherit_properties(parent)
        bean.java_class = bean.java_class or parent.java_class
        own = bean.properties
        bean.properties = parent.properties | own
        for name, inherited in parent.properties.items():
            if (bean, name) in self._merging and inherited is not None:
                bean.properties[name] = self._merge_collections(inherited, own[name], bean, name)

    def _merge_collections(self, inherited: Any, own: Any, bean: Bean, name: str) -> Any:
        if type(inherited) is not type(own):
            self._job.add_note(
                ConversionStatus.DROPPED, "its parent's value has a type that cannot be merged.", bean, name
            )
            return own
        self._count_values(len(inherited))
        return inherited | own if isinstance(own, dict) else inherited + own

    def _get_definition(self, name: str) -> Any:
        target = self._definitions_by_name.get(name)
        return (
            self._definitions_by_name.get(target.name) if isinstance(target, _BeanReference) else target
        )  # an alias

    def _count_values(self, values: int) -> None:
        self._value_count += values
        if self._value_count > MAX_VALUES:
            raise ValueError(f"its references expand to more than {MAX_VALUES:,} values. Use fewer")

    def _resolve_value(self, value: Any, owner: Bean) -> Any:
        self._count_values(1)
        if isinstance(value, _BeanReference):
            if value.name not in self._definitions_by_name:
                self._job.add_note(
                    ConversionStatus.DROPPED, f"it refers to `{value.name}`, which is not defined.", owner
                )
            return self._resolve_value(self._definitions_by_name.get(value.name), owner)
        if isinstance(value, Bean) and _is_collection(value):
            return self._resolve_value(next(iter(value.properties.values()), []), owner)
        if isinstance(value, dict):
            return {key: self._resolve_value(item, owner) for key, item in value.items()}
        if isinstance(value, list):
            return [self._resolve_value(item, owner) for item in value]
        return self._placeholders.expand_placeholders(value) if isinstance(value, str) else value

    def _read_configurer_properties(self, beans: list[Bean], class_suffix: str) -> dict[str, Any]:
        properties: dict[str, Any] = {}
        for bean in beans:
            if bean.class_name.endswith(class_suffix):
                properties |= parse_properties(bean.get_property("properties"))
                for location in bean.get_texts("location") + bean.get_texts("locations"):
                    path = self._path.parent / location.removeprefix("file:")
                    if is_file(path, "properties file"):
                        properties |= parse_properties(decode_text(read_file(path, "properties file")))
                    else:
                        self._job.add_note(ConversionStatus.DROPPED, f"{path} was not found.", bean)
        return properties

    def _apply_override(self, key: str, value: Any) -> None:
        name, *keys = key.replace("[", ".").replace("]", "").split(".")
        target = self._get_definition(name)
        for child_key in keys[:-1]:
            target = _get_child(target, child_key)
        if isinstance(target, Bean) and keys:
            target.properties[keys[-1]] = value
        elif isinstance(target, dict) and keys:
            target[keys[-1]] = value
        else:
            # A key with no dot may be the stray second line of a password.
            label = f"`{key}`" if keys else "with no bean's name"
            self._job.add_note(
                ConversionStatus.DROPPED, f"The override {label} leads to no bean of this job."
            )


def _get_bean_names(bean: Element) -> list[str]:
    return re.findall(r"[^\s,;]+", f"{bean.get('id', '')} {bean.get('name', '')}")


def _is_merging_collection(value: Element) -> bool:
    """Whether `value` is a collection that extends the parent bean's, by `merge` or `default-merge`."""
    defaults = (beans.get("default-merge") for beans in value.iterancestors("{*}beans"))
    merge_flags = (flag for flag in (value.get("merge"), *defaults) if flag not in (None, "default"))
    return get_local_name(value) in _COLLECTIONS and next(merge_flags, None) == "true"


def _get_child(target: Any, child_key: str) -> Any:
    if isinstance(target, list):
        return target[int(child_key)] if child_key.isdecimal() and int(child_key) < len(target) else None
    values = target.properties if isinstance(target, Bean) else target
    return values.get(child_key) if isinstance(values, dict) else None


def _is_collection(bean: Bean) -> bool:
    return bean.java_class.startswith("java.util.") or bean.class_name in (
        "ListFactoryBean",
        "MapFactoryBean",
    )

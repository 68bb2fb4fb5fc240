"""Bundles the ES modules in js/ into classic scripts, which is what DevTools can inject into a frame.

Each module becomes a closure, so only this subset of the module syntax is accepted, at the start of a line:

    import { first, second } from './module.js';
    import './module.js';
    import name from './data.json' with { type: 'json' };
    export const name = ...
    export function name(...)    (also async functions and generators)

Imports must not be cyclic. As every export is a constant, copying it is equivalent to a live binding.
"""

import posixpath
import re
from collections.abc import Callable
from functools import cache
from importlib.resources import files

_IMPORT = re.compile(r"^import (?:\{([\w\s,]*)\} from )?'(\.\.?/[\w/.]+\.js)';$", re.MULTILINE)
_JSON_IMPORT = re.compile(r"^import (\w+) from '([\w/.]+\.json)' with \{ type: 'json' \};$", re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:const|(?:async )?function\*?) (\w+))", re.MULTILINE)
_MODULE_STATEMENT = re.compile(r"^(?:import|export)\b.*", re.MULTILINE)


class BundleError(ValueError):
    """A module is outside the supported subset, or imports a name that is not exported."""


@cache
def bundle_module(path: str) -> str:
    """A JavaScript expression that runs js/`path` with its imports, and evaluates to its exports."""
    return build_bundle(path, lambda name: (files(__package__) / "js" / name).read_text(encoding="utf-8"))


def build_bundle(entry_path: str, read_source: Callable[[str], str]) -> str:
    exports_by_path: dict[str, list[str]] = {}
    closures: list[str] = []

    def get_variable(path: str) -> str:
        return f"$module{list(exports_by_path).index(path)}"

    def add_module(path: str, importers: tuple[str, ...]) -> None:
        if path in importers:
            raise BundleError(f"import cycle: {' -> '.join((*importers, path))}")
        if path in exports_by_path:
            return
        source, bindings = read_source(path), []
        for name_list, specifier in _IMPORT.findall(source):
            dependency = posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier))
            add_module(dependency, (*importers, path))
            names = [name for part in name_list.split(",") if (name := part.strip())]
            if missing := [name for name in names if name not in exports_by_path[dependency]]:
                raise BundleError(f"{path} imports {', '.join(missing)}, which {dependency} does not export")
            bindings.append(f"const {{ {', '.join(names)} }} = {get_variable(dependency)};")
        for name, specifier in _JSON_IMPORT.findall(source):
            data = read_source(posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier)))
            bindings.append(f"const {name} = {data};")
        body = _EXPORT.sub("", _JSON_IMPORT.sub("", _IMPORT.sub("", source)))
        if statement := _MODULE_STATEMENT.search(body):
            raise BundleError(f"{path} has unsupported module syntax: {statement[0]}")
        exports = exports_by_path[path] = _EXPORT.findall(source)
        closures.append(
            f"const {get_variable(path)} = (() => {{ // {path}\n{''.join(bindings)}\n{body}\n"
            f"return {{ {', '.join(exports)} }};\n}})();\n"
        )

    add_module(entry_path, ())
    return f"(() => {{\n'use strict';\n{''.join(closures)}return {get_variable(entry_path)};\n}})()"

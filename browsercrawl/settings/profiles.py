"""Job files and profiles, each with the chain of profiles that it extends."""

import re
from pathlib import Path

from browsercrawl.errors import UsageError
from browsercrawl.settings.files import decode_text, read_file, resolve_path, strip_code_fences
from browsercrawl.settings.layer import SettingsLayer
from browsercrawl.settings.schema import format_suggestion, normalize_key
from browsercrawl.settings.yaml_reader import KeyPath, YamlDocument, YamlError, read_yaml

MAX_EXTENDS = 20

_BROWSERTRIX_KEY = re.compile(
    r"scope(Type|IncludeRx|ExcludeRx)|generate(WACZ|CDX)|combineWARC|(page|size|time)Limit|seedFile|extraHops"
    r"|behaviors|behaviorTimeout|blockRules|blockAds|useSitemap|waitUntil|screencastPort|pageExtraDelay"
)
_PACKAGE = Path(__file__).parents[1]


def list_builtin_profiles() -> dict[str, Path]:
    """The built-in profiles are inside the installed package, or next to it in a source checkout."""
    directory = _PACKAGE / "profiles" if (_PACKAGE / "profiles").is_dir() else _PACKAGE.parent / "profiles"
    return {path.stem: path for path in sorted(directory.glob("*.yaml"))}


def find_profile(name: str, base_directory: Path = Path()) -> Path:
    """The path of the built-in profile `name`, or else `name` as a path. Raises ValueError."""
    builtin_profiles = list_builtin_profiles()
    if name.lower() in builtin_profiles:
        return builtin_profiles[name.lower()]
    path = resolve_path(base_directory, name)
    if path.is_file():
        return path
    raise ValueError(
        f"there is no profile `{name}`. {format_suggestion(name, builtin_profiles)}"
        f"Choose from {', '.join(builtin_profiles)}, or give the path of a YAML file"
    )


def parse_document(data: bytes, path: Path) -> YamlDocument:
    text = strip_code_fences(decode_text(data))
    text = text.replace(":\N{NO-BREAK SPACE}", ": ")  # text copied from web pages and word processors
    if text.lstrip().startswith(("<?xml", "<beans", "<crawl-order")):
        raise UsageError(f"{path} is XML. Convert a Heritrix job with `browsercrawl import-heritrix {path}`.")
    try:
        return read_yaml(text)
    except YamlError as error:
        raise UsageError(f"{path}, line {error.line}: {error}.") from None


def read_document(path: Path) -> YamlDocument:
    document = parse_document(read_file(path, "job file"), path)
    if not isinstance(document.value, dict | None):
        raise UsageError(
            f"{path} is not a job file, with lines such as `max_pages: 100`. Give a seed list as --seeds."
        )
    if key := next((key[-1] for key in document.lines if key and _is_browsertrix_key(key)), None):
        raise UsageError(
            f"{path} has `{key}`, so it seems to be a Browsertrix configuration. "
            f"Convert it with `browsercrawl import-browsertrix {path}`."
        )
    return YamlDocument(document.value or {}, document.lines)


def _is_browsertrix_key(key_path: KeyPath) -> bool:
    is_option = len(key_path) == 1 or key_path[0] == "seeds"
    return is_option and _BROWSERTRIX_KEY.fullmatch(str(key_path[-1])) is not None


def load_file_layers(path: Path, extended_by: tuple[Path, ...] = ()) -> list[SettingsLayer]:
    """The layers of a job file or a profile, in ascending precedence."""
    document = read_document(path)
    metadata_keys = {
        normalize_key(key): key
        for key in document.value
        if normalize_key(key) in ("extends", "formatversion")
    }
    values = {key: value for key, value in document.value.items() if key not in metadata_keys.values()}
    layer = SettingsLayer(str(path), path.parent, document.lines).read(values)
    key = metadata_keys.get("extends", "")
    if (parent_name := document.value.get(key)) is None:
        return [layer]
    chain = (*extended_by, path.resolve())
    try:
        if not isinstance(parent_name, str):
            raise ValueError("name one profile")
        parent = find_profile(parent_name, path.parent)
        if parent.resolve() in chain or len(chain) > MAX_EXTENDS:
            raise ValueError(
                f"`{parent_name}` forms a cycle, or a chain of over {MAX_EXTENDS} files. Remove it"
            )
    except ValueError as error:
        raise UsageError(f"{path}, line {document.lines.get((key,), 1)}: extends: {error}.") from None
    return [*load_file_layers(parent, chain), layer]

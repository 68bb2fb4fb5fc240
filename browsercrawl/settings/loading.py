"""Loads settings from profiles, a job file, the environment and flags, and dumps them as plain values."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr, ValidationError

from browsercrawl.errors import UsageError
from browsercrawl.settings import schema, validation_errors
from browsercrawl.settings.base import READ_ONLY_CONTEXT, Section
from browsercrawl.settings.layer import SettingsLayer, merge_values
from browsercrawl.settings.model import Settings
from browsercrawl.settings.profiles import find_profile, load_file_layers
from browsercrawl.settings.secrets import WITHHELD_PREFIX, PublicValue, SecretReference, dump_secret
from browsercrawl.settings.seed_list import SKIPPED_KEY, is_directive
from browsercrawl.settings.url_input import get_url_credentials
from browsercrawl.settings.yaml_reader import KeyPath
from browsercrawl.util import urls

ENVIRONMENT_PREFIX = "BROWSERCRAWL_"
_PROFILE_VARIABLE = f"{ENVIRONMENT_PREFIX}PROFILE"
_UNCHECKED_PATH_SETTINGS = (("out",), ("browser",))


def load_settings(
    *,
    profile: str | None = None,
    job: Path | None = None,
    environ: Mapping[str, str] = {},
    assignments: Sequence[str] = (),
    values: Mapping[str, Any] = {},
    from_flags: bool = False,
) -> Settings:
    """The settings of a job that is about to run, from sources in ascending precedence. Raises UsageError.

    `assignments` are `KEY=VALUE`. With `from_flags`, error messages name the flag for each of `values`.
    """
    layers = collect_layers(
        profile=profile,
        job=job,
        environ=environ,
        assignments=assignments,
        values=values,
        from_flags=from_flags,
    )
    return resolve_settings(layers, environ)


def collect_layers(
    *,
    profile: str | None,
    job: Path | None,
    job_overrides: Sequence[SettingsLayer] = (),
    environ: Mapping[str, str],
    assignments: Sequence[str],
    values: Mapping[str, Any],
    from_flags: bool,
) -> list[SettingsLayer]:
    """The first half of `load_settings`, for many jobs that have these sources in common."""
    job_layers = load_file_layers(job) if job else []
    return [
        *_load_profile_layers("default"),
        *job_layers[:-1],
        *_load_profile_layers(profile or environ.get(_PROFILE_VARIABLE)),
        *job_layers[-1:],
        *job_overrides,
        *_load_environment_layers(environ),
        *map(_parse_assignment, assignments),
        *(
            SettingsLayer(_get_flag_name(key) if from_flags else "").read({key: value})
            for key, value in values.items()
        ),
    ]


def resolve_settings(layers: Sequence[SettingsLayer], environ: Mapping[str, str]) -> Settings:
    """Merge and validate `layers`, resolving secret references and checking that files exist."""
    return validate_layers(layers, lambda value, key_path: _resolve_value(value, key_path, environ))


def load_stored_settings(job: Path, *, validate_scripts: bool = False) -> Settings:
    """Load a stored job for inspection: its secrets are empty, and its files need not exist.

    With `validate_scripts`, its scripts and step plug-ins must exist, since a replay runs them.
    """
    return validate_layers(
        load_file_layers(job), lambda value, key_path: value, None if validate_scripts else READ_ONLY_CONTEXT
    )


def dump_settings(settings: Settings) -> dict[str, Any]:
    """JSON-compatible values that can be loaded again. Each secret is replaced by a reference."""
    return {name: _dump_value(getattr(settings, name), (name,)) for name in Settings.model_fields}


def get_secret_values(settings: Settings) -> list[str]:
    """Every secret that the user supplied and that could appear in a crawl's traffic."""
    proxy_urls = [entry.proxy for entry in (settings, *settings.overrides.values()) if entry.proxy]
    secret_urls = (*proxy_urls, settings.database, settings.webhook)
    values = [secret.get_secret_value() for secret in _iterate_secrets(settings) if secret not in secret_urls]
    for proxy_url in proxy_urls:
        proxy = urlsplit(proxy_url.get_secret_value())
        password = proxy.password or proxy.username or ""  # some services take a token as the name
        values += [password, unquote(password)]
    return [value for value in dict.fromkeys(values) if value]


def _get_flag_name(key: str) -> str:
    return "" if key == "seeds" else f"--{key.rpartition('.')[2].replace('_', '-')}"


def _load_profile_layers(name: str | None) -> list[SettingsLayer]:
    try:
        return load_file_layers(find_profile(name)) if name else []
    except ValueError as error:
        raise UsageError(f"--profile: {error}.") from None


def _load_environment_layers(environ: Mapping[str, str]) -> Iterator[SettingsLayer]:
    variables = {
        ENVIRONMENT_PREFIX + name.upper().replace(".", "__"): name
        for name in [*schema.get_fields(Settings), *dict(schema.iterate_settings())]
    }
    for variable, text in sorted(environ.items()):
        if not variable.startswith(ENVIRONMENT_PREFIX) or variable.startswith(WITHHELD_PREFIX) or not text:
            continue
        key = variable.removeprefix(ENVIRONMENT_PREFIX).replace("__", ".").lower()
        if variable in variables or "." in key:
            yield SettingsLayer(variable).read({key: text})
        # Other names are ignored: Kubernetes sets BROWSERCRAWL_PORT and more for a service of that name.
        elif suggestion := schema.find_closest_match(
            key, [v.removeprefix(ENVIRONMENT_PREFIX) for v in variables], cutoff=0.85
        ):
            raise UsageError(
                f"{variable}: there is no such setting. Did you mean {ENVIRONMENT_PREFIX}{suggestion}?"
            )


def _parse_assignment(assignment: str) -> SettingsLayer:
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise UsageError("--set takes KEY=VALUE, as in `--set page.timeout=2m`.")
    return SettingsLayer("--set").read({key.strip().lstrip("-"): text.strip()})


def validate_layers(
    layers: Sequence[SettingsLayer], prepare: Callable[[Any, KeyPath], Any], context: str | None = None
) -> Settings:
    """Merge and validate `layers`. `prepare` transforms each value first, and may raise ValueError."""

    def prepare_recursively(value: Any, key_path: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: prepare_recursively(item, (*key_path, key)) for key, item in value.items()}
        if isinstance(value, list) and key_path != ("seeds",):
            return [prepare_recursively(item, (*key_path, index)) for index, item in enumerate(value)]
        try:
            return prepare(value, key_path)
        except ValueError as error:
            error_messages.append(validation_errors.format_setting_error(layers, key_path, str(error)))

    error_messages: list[str] = []
    values = prepare_recursively(
        _extract_seed_directives_and_credentials(reduce(merge_values, (layer.values for layer in layers))), ()
    )
    if error_messages:
        raise UsageError("\n".join(error_messages))
    try:
        return Settings.model_validate(values, context=context)
    except ValidationError as error:
        raise validation_errors.make_usage_error(error, layers) from None


def _resolve_value(value: Any, key_path: KeyPath, environ: Mapping[str, str]) -> Any:
    if isinstance(value, SecretReference):
        return value.resolve(environ)
    if isinstance(value, Path) and key_path not in _UNCHECKED_PATH_SETTINGS and not os.access(value, os.R_OK):
        alternative = ", or go on without it: --set since=null" if key_path == ("since",) else ""
        raise ValueError(f"{value} does not exist, or cannot be read. Check the path{alternative}")
    return value


def _extract_seed_directives_and_credentials(values: dict[str, Any]) -> dict[str, Any]:
    """Move `+` and `-` entries, skipped lines and URL passwords from `seeds` to their own settings."""
    seeds: list[dict[str, Any]] = []
    prefixes = {"+": list(values.get("accept_prefixes", [])), "-": list(values.get("reject_prefixes", []))}
    passwords: dict[tuple[str, str], str] = {}
    skipped_seeds = list(values.get("skipped_seeds", []))
    for item in values.get("seeds", []):
        if isinstance(item, str) and is_directive(item):
            prefixes[item[0]].append(item[1:])
            continue
        if isinstance(item, dict) and SKIPPED_KEY in item:
            skipped_seeds.append(item[SKIPPED_KEY])
            continue
        seed = {"url": item} if isinstance(item, str) else item
        url = urls.normalize_url(seed["url"]) or seed["url"]
        if userinfo := get_url_credentials(seed["url"]):
            passwords[urls.split_url(url).authority, userinfo[0]] = userinfo[1]
        seeds.append(seed | {"url": url})
    credentials = [
        credential
        for credential in values.get("credentials", [])
        if not isinstance(credential, dict)
        or (str(credential.get("host")), str(credential.get("username"))) not in passwords
    ]
    credentials += [
        {"host": host, "username": username, "password": password or PublicValue("")}
        for (host, username), password in passwords.items()
    ]
    lists = {"accept_prefixes": prefixes["+"], "reject_prefixes": prefixes["-"], "credentials": credentials}
    lists["skipped_seeds"] = skipped_seeds
    return values | {"seeds": seeds} | {name: items for name, items in lists.items() if items}


def _dump_value(value: Any, key_path: KeyPath) -> Any:
    if isinstance(value, Section):
        # Defaults are stored too, so that a later release's defaults cannot change an unfinished crawl.
        include_defaults = not any(isinstance(part, int) for part in key_path) and key_path[0] != "overrides"
        return {
            field.alias or name: _dump_value(getattr(value, name), (*key_path, name))
            for name, field in type(value).model_fields.items()
            if include_defaults or name in value.model_fields_set
        }
    if key_path == ("seeds",):
        return [
            seed.url if seed.scope is None and seed.max_hops is None else seed.model_dump(exclude_none=True)
            for seed in value
        ]
    if isinstance(value, dict):
        return {key: _dump_value(item, (*key_path, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_dump_value(item, (*key_path, index)) for index, item in enumerate(value)]
    if isinstance(value, SecretStr):
        return dump_secret(value, key_path)
    return value if isinstance(value, str | int | float | None) else str(value)


def _iterate_secrets(value: Any) -> Iterator[SecretStr]:
    if isinstance(value, SecretStr) and not isinstance(value, PublicValue):
        yield value
    elif isinstance(value, Section):
        yield from _iterate_secrets([item for name, item in value if name != "seeds"])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_secrets(item)

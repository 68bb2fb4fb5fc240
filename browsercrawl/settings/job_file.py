"""Writes and compares a crawl directory's job.yaml: the effective settings, without secret values."""

import io
import json
from collections.abc import Iterator, Mapping
from typing import Any

from ruamel.yaml import YAML

from browsercrawl.settings.loading import dump_settings
from browsercrawl.settings.model import Settings
from browsercrawl.settings.scope import LinkSettings

_NOT_STORED = ("out", "bucket", "database", "webhook")
# These affect how or where a crawl runs, but not what it captures.
MACHINE_SETTINGS = (
    *_NOT_STORED,
    "skipped_seeds",
    "workers",
    "processes",
    "cluster.outage",
    "monitor.port",
    "monitor.address",
    "browser",
    "log_level",
    "log_format",
    "limits.min_free_bytes",
    "page.max_memory",
    "page.sandbox",
)
# The job.yaml of an earlier release contains this default, which does not make it a different job.
_EARLIER_IGNORE_PARAMETERS = [
    r"(?i)^(utm_[a-z_]+|fbclid|gclid|gbraid|wbraid|dclid|msclkid|yclid|igshid|mc_cid|mc_eid|_ga|_gl)=",
    r"(?i)^(jsessionid|phpsessid|aspsessionid[a-z]*|cfid|cftoken)=",
    r"(?i)^sid=[0-9a-z]{32}$",
]
_SECRET_REFERENCE_KEYS = ({"env"}, {"file"}, {"withheld"})


def dump_yaml(values: Mapping[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda _: True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 100_000
    text = io.StringIO()
    yaml.dump({name: value for name, value in values.items() if name != "seeds"}, text)
    if seeds := values.get("seeds"):
        # JSON is YAML too, and a long list is written a hundred times as fast.
        text.write("seeds:\n" + "".join(f"  - {json.dumps(seed)}\n" for seed in seeds))
    return text.getvalue()


def format_job_file(settings: Settings, format_version: int) -> str:
    """Output locations are omitted, so that the file can start another crawl."""
    values = {name: value for name, value in dump_settings(settings).items() if name not in _NOT_STORED}
    return dump_yaml({"format_version": format_version} | values)


def diff_settings(stored: Settings, settings: Settings) -> list[str]:
    """The names of the settings that differ, ignoring secret values and `MACHINE_SETTINGS`."""
    old, new = (dict(_flatten_settings(_mask_secrets(dump_settings(job)))) for job in (stored, settings))
    for job, values in ((stored, old), (settings, new)):
        values["seeds"] = set(map(str, values["seeds"]))  # in any order
        values["proxy"] = job.proxy is None  # the entire URL is a secret
        if job.links.ignore_parameters == _EARLIER_IGNORE_PARAMETERS:
            values["links.ignore_parameters"] = LinkSettings().ignore_parameters
    return [name for name in old | new if old.get(name) != new.get(name) and name not in MACHINE_SETTINGS]


def _mask_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return (
            "secret"
            if set(value) in _SECRET_REFERENCE_KEYS
            else {k: _mask_secrets(v) for k, v in value.items()}
        )
    return list(map(_mask_secrets, value)) if isinstance(value, list) else value


def _flatten_settings(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten_settings(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value

"""Builds the `WARC-JSON-Metadata` header from which ReplayWeb.page restores a page's environment."""

import json
import re
from collections.abc import Mapping, Sequence

from browsercrawl.util.redaction import Secrets
from browsercrawl.util.redaction.classification import (
    JWT_PATTERN,
    find_json_tokens,
    has_credential_name,
    is_distinctive,
    looks_random,
)

MAX_STORAGE_CHARACTERS = 16_000  # WARC readers limit the length of a header

Storage = Mapping[str, Sequence[Sequence[str]]]
"""The keys and values of the areas `local` and `session`."""


def make_metadata_header(pixel_ratio: float, storage: Storage | None = None) -> tuple[str, str]:
    metadata: dict[str, object] = {"pixelRatio": pixel_ratio, "darkColorScheme": False}
    if storage:
        # ReplayWeb.page inserts the string into a script element without escaping `</script>`.
        metadata["storage"] = json.dumps(storage, separators=(",", ":")).replace("<", "\\u003c")
    return "WARC-JSON-Metadata", json.dumps(metadata)


def select_public_storage(storage: Storage, secrets: Secrets, *, is_logged_in: bool) -> Storage:
    """The entries that hold no secret. If they exceed `MAX_STORAGE_CHARACTERS`, the shortest are kept."""
    entries = [(area, key, value) for area, pairs in storage.items() for key, value in pairs]
    selected: dict[str, list[tuple[str, str]]] = {"local": [], "session": []}
    remaining = MAX_STORAGE_CHARACTERS
    for area, key, value in sorted(entries, key=lambda entry: len(entry[1]) + len(entry[2])):
        size = len(json.dumps(json.dumps([key, value]).replace("<", "\\u003c")))
        if size <= remaining and not _may_hold_secret(key, value, secrets, is_logged_in):
            selected[area].append((key, value))
            remaining -= size
    return selected if any(selected.values()) else {}


def _may_hold_secret(key: str, value: str, secrets: Secrets, is_logged_in: bool) -> bool:
    text = f"{key} {value}"
    return bool(
        secrets.occurs_in(text.encode())
        or re.search("passw|pwd", text, re.IGNORECASE)
        or (has_credential_name(key) and is_distinctive(value))
        or re.search(JWT_PATTERN, value)
        or any(find_json_tokens(value.encode(), allow_generic_name=True))
        # A script may have derived a token that no request has revealed.
        or (is_logged_in and any(map(looks_random, re.findall(r"[\w+/-]{8,}", text))))
    )

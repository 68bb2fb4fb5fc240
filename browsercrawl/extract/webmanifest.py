"""URL extraction from web app manifests: icons and screenshots."""

import json
from collections.abc import Iterator


def find_webmanifest_references(text: str) -> list[str]:
    try:
        manifest = json.loads(text)
    except ValueError, RecursionError:
        return []
    images = [*_get_object_members(manifest, "icons"), *_get_object_members(manifest, "screenshots")]
    images += (
        icon
        for shortcut in _get_object_members(manifest, "shortcuts")
        for icon in _get_object_members(shortcut, "icons")
    )
    return [source for image in images if isinstance(source := image.get("src"), str)]


def _get_object_members(parent: object, name: str) -> Iterator[dict[str, object]]:
    if isinstance(parent, dict) and isinstance(members := parent.get(name), list):
        yield from (member for member in members if isinstance(member, dict))

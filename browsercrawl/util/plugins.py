"""Loads plug-ins from the entry points of installed packages."""

from importlib.metadata import entry_points
from typing import Any

from browsercrawl.errors import UsageError


def load_plugin(group: str, name: str, setting: str) -> Any:
    """Load the entry point `name` of `group`. Error messages name `setting` as its source."""
    installed = entry_points(group=group)
    if name not in installed.names:
        raise UsageError(
            f"{setting}: no plug-in named `{name}` is in the entry-point group {group}. "
            f"Install its package. Installed now: {', '.join(sorted(installed.names)) or 'none'}."
        )
    try:
        return installed[name].load()
    except Exception as error:
        raise UsageError(f"{setting}: the plug-in `{name}` cannot be loaded: {error!r}.") from error

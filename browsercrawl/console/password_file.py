"""Stores entered passwords outside the crawls directory, which users copy and share."""

import json
import logging
import os
from hashlib import sha256
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from browsercrawl.errors import UsageError
from browsercrawl.storage.files import atomic_write, describe_os_error, wrap_read_errors, wrap_write_errors

log = logging.getLogger(__name__)

_PASSWORDS = TypeAdapter(dict[str, str])


class PasswordFile:
    """The passwords of the console at `crawls_directory`. The file exists only while there are any."""

    def __init__(self, crawls_directory: Path) -> None:
        self._crawls_directory = crawls_directory.resolve()
        state_home = os.environ.get("XDG_STATE_HOME", "")
        if not Path(state_home).is_absolute():
            state_home = os.path.expanduser("~/.local/state")  # noqa: PTH111 (Path's raises with no home)
        name = sha256(os.fsencode(self._crawls_directory)).hexdigest()[:32]
        self.path = Path(state_home).resolve() / "browsercrawl" / "passwords" / f"{name}.json"

    def read(self) -> dict[str, str]:
        if not os.access(self.path, os.F_OK):
            return {}
        try:
            with wrap_read_errors(self.path):
                return _PASSWORDS.validate_json(self.path.read_bytes())
        except ValidationError:
            raise UsageError(f"{self.path} is corrupt. Delete it, and enter the passwords again.") from None

    def write(self, passwords: dict[str, str]) -> None:
        """Save `passwords`. If no safe path is writable, log a warning: they then exist only in memory."""
        if passwords:
            if (problem := self._try_write(passwords)) is None:
                return
            log.warning(
                "Passwords are kept only until the console stops. %s XDG_STATE_HOME sets the directory.",
                problem,
            )
        if os.access(self.path, os.F_OK):
            with wrap_write_errors(self.path):
                self.path.unlink()

    def _try_write(self, passwords: dict[str, str]) -> str | None:
        """Returns why the file could not be written, or None."""
        if self.path.is_relative_to(self._crawls_directory):
            return f"{self.path.parent} is inside --dir."
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with atomic_write(self.path, private=True) as file:
                file.write(json.dumps(passwords).encode())
        except OSError as error:
            return f"Cannot write to {self.path.parent}: {describe_os_error(error)}"
        return None

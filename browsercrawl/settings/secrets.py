"""Secret references, and how secrets are represented in a stored job."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import SecretStr

WITHHELD_PREFIX = "BROWSERCRAWL_SECRET_"
MAX_SECRET_BYTES = 65_536


class SecretReference(SecretStr):
    """A secret named by `{env: NAME}` or `{file: PATH}`. The name is what gets stored."""

    def __init__(self, source: str, name: str, value: str = "") -> None:
        super().__init__(value)
        self.source = source
        self.name = name

    def resolve(self, environ: Mapping[str, str]) -> SecretReference:
        value = (
            self._read_file() if self.source == "file" else environ.get(self.name, os.environ.get(self.name))
        )
        if value:
            return SecretReference(self.source, self.name, value)
        if self.source == "withheld":
            raise ValueError(
                "this secret was given as a value, and values are never stored. "
                f"Put it in the environment variable {self.name}"
            )
        if self.source == "env":
            raise ValueError(
                f"the environment variable {self.name} is empty or not set. Put the secret in it"
            )
        raise ValueError(f"{self.name} is empty. Put the secret in it")

    def _read_file(self) -> str:
        try:
            with Path(self.name).open(encoding="utf-8-sig", newline="") as file:
                text = file.read(MAX_SECRET_BYTES + 1)
        except OSError as error:
            raise ValueError(f"cannot read {self.name}: {error.strerror}. Check the path") from None
        except UnicodeError:
            raise ValueError(f"{self.name} is not UTF-8 text. Save it as that") from None
        if len(text) > MAX_SECRET_BYTES:
            raise ValueError(f"{self.name} is too long for a secret. It must contain only that value")
        return text.rstrip("\r\n")


class PublicValue(SecretStr):
    """A non-secret value in a secret field, such as a user name or a proxy URL with no password."""


def dump_secret(secret: SecretStr, key_path: tuple[str | int, ...]) -> str | dict[str, str]:
    """The job file's representation of the secret at `key_path`."""
    if isinstance(secret, SecretReference):
        return {secret.source: secret.name}
    if isinstance(secret, PublicValue):
        return secret.get_secret_value()
    name = "_".join(str(part + 1 if isinstance(part, int) else part) for part in key_path)
    return {"withheld": WITHHELD_PREFIX + re.sub(r"[^A-Z0-9]", "_", name.upper())}

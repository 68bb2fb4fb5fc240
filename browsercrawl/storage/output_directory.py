"""Creates an output directory, with advice in the error message if it is not writable."""

import errno
import os
from pathlib import Path

from browsercrawl.errors import UsageError
from browsercrawl.storage.files import describe_os_error
from browsercrawl.util.system_resources import is_in_container


def create_output_directory(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
        if not os.access(path, os.W_OK | os.X_OK):
            code = errno.EROFS if os.statvfs(path).f_flag & os.ST_RDONLY else errno.EACCES
            raise OSError(code, os.strerror(code))
    except OSError as error:
        raise make_directory_error(path, error) from None


def make_directory_error(path: Path, error: OSError) -> UsageError:
    cause = describe_os_error(error)
    advice = "Or choose another --out."
    if error.errno == errno.EROFS and is_in_container():
        advice = "Mount a volume there that is not read-only, or choose another --out."
    elif isinstance(error, PermissionError) and is_in_container():
        advice = (
            f"This container runs as uid {os.geteuid()}. Run it as the volume's owner: "
            'with Docker --user "$(id -u):$(id -g)", with Podman --userns=keep-id as well, '
            "and in Kubernetes securityContext.fsGroup. Under SELinux, add :z to the volume."
        )
    return UsageError(f"Cannot use {path} as the crawl directory: {cause} {advice}")

"""The CPU and memory available to this process, including a container's cgroup limits."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_MAX_TABS = 16  # one proxy uses one core, which serves about this many tabs
_TABS_PER_CPU = 3
_BYTES_PER_TAB = 400 << 20
_BYTES_PER_PROCESS = 500 << 20  # Python, Playwright's driver and Chromium, before any tab
_ROOT = Path("/")


def get_cpu_limit(root: Path = _ROOT) -> float:
    """The number of usable CPUs. A cgroup quota can make it fractional."""
    cpus: float = os.process_cpu_count() or 1
    for group in _iterate_cgroups(root, "cpu"):
        match _read_limits(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                cpus = min(cpus, quota / period)
    return cpus


def get_available_memory(root: Path = _ROOT) -> int:
    """In bytes."""
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = (limit for group in _iterate_cgroups(root, "memory") for limit in _read_limits(group, *names))
    return min([psutil.virtual_memory().available, *limits])


def get_max_process_count(root: Path = _ROOT) -> int:
    """How many processes fit in CPU and memory, each with a proxy, a browser and `_TABS_PER_CPU` tabs."""
    by_memory = get_available_memory(root) // (_BYTES_PER_PROCESS + _TABS_PER_CPU * _BYTES_PER_TAB)
    return max(1, min(int(get_cpu_limit(root)), by_memory))


def get_max_tab_count(process_count: int = 1, root: Path = _ROOT) -> int:
    """How many tabs fit in each of `process_count` processes."""
    by_cpu = math.ceil(_TABS_PER_CPU * get_cpu_limit(root) / process_count)
    by_memory = (get_available_memory(root) // process_count - _BYTES_PER_PROCESS) // _BYTES_PER_TAB
    return max(1, min(by_cpu, by_memory, _MAX_TABS))


def is_in_container(root: Path = _ROOT) -> bool:
    marker_files = (root / ".dockerenv", root / "run/.containerenv")
    return "KUBERNETES_SERVICE_HOST" in os.environ or any(
        marker_file.exists() for marker_file in marker_files
    )


def _iterate_cgroups(root: Path, controller: str) -> Iterator[Path]:
    """The directories of this process's cgroup (v1 or v2) and its ancestors, whose limits all apply.

    If a container's own cgroup is mounted as the root, the other directories do not exist.
    """
    for line in _read_optional_file(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, group = root / "sys/fs/cgroup" / (controllers and controller), Path(name.lstrip("/"))
            yield from (mount / ancestor for ancestor in (group, *group.parents))


def _read_limits(group: Path, *filenames: str) -> list[int]:
    """The integers in these files. `max` and -1 mean no limit, and are skipped."""
    return [
        int(word)
        for filename in filenames
        for word in _read_optional_file(group / filename).split()
        if word.isdecimal()
    ]


def _read_optional_file(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""

"""CPU and memory limits from cgroup v1 and v2."""

import os
from types import SimpleNamespace

import psutil
import pytest

from browsercrawl.util import system_resources

GIB = 1 << 30


@pytest.fixture
def write_cgroup_files(tmp_path, monkeypatch):
    """Writes cgroup files for a simulated machine with 64 cores and 256 GiB."""
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=256 * GIB))

    def write_files(membership, files):
        named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (named | {"proc/self/cgroup": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return write_files


V1 = "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc"
LAYOUTS = {
    "no limits": ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 256),
    "version 2": ("0::/", {"cpu.max": "150000 100000", "memory.max": 2 * GIB}, 1.5, 2),
    "a stricter parent": (
        "0::/pod/box",
        {"pod/cpu.max": "50000 100000", "pod/box/cpu.max": "400000 100000", "pod/memory.high": GIB},
        0.5,
        1,
    ),
    "version 1, own group on top": (
        V1,
        {
            "cpu/cpu.cfs_quota_us": 200000,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": GIB,
        },
        2,
        1,
    ),
    "version 1, no limits": (
        V1,
        {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 2**63},
        64,
        256,
    ),
}


@pytest.mark.parametrize(("membership", "files", "cpus", "gib"), LAYOUTS.values(), ids=LAYOUTS)
def test_limits_are_read(write_cgroup_files, membership, files, cpus, gib):
    root = write_cgroup_files(membership, files)
    assert (system_resources.get_cpu_limit(root), system_resources.get_available_memory(root)) == (
        cpus,
        gib * GIB,
    )


@pytest.mark.parametrize(
    ("cpus", "gib", "processes", "tabs"), [(1, 64, 1, 3), (8, 2, 1, 3), (0.1, 0.25, 1, 1), (4, 64, 4, 12)]
)
def test_counts_follow_the_lower_of_cpu_and_memory_limits(write_cgroup_files, cpus, gib, processes, tabs):
    root = write_cgroup_files(
        "0::/", {"cpu.max": f"{int(cpus * 100000)} 100000", "memory.max": int(gib * GIB)}
    )
    assert system_resources.get_max_process_count(root) == processes
    assert system_resources.get_max_tab_count(root=root) == tabs


def test_process_cpu_count_applies_without_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    assert system_resources.get_cpu_limit(tmp_path) == 1

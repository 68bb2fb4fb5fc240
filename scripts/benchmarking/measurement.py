"""The time, CPU and memory usage of a command and all its descendant processes."""

import ctypes
import resource
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.endurance import measure_tree_memory

_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class ResourceUsage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def measure_command(command: str, directory: Path) -> ResourceUsage:
    """Create `directory` and run the shell command `command` in it."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # so that detached children are counted too
    servers, peaks, finished = psutil.Process().children(), [0], threading.Event()
    directory.mkdir()
    log = directory.with_suffix(".log")

    def sample_memory() -> None:
        while not finished.wait(0.5):
            peaks.append(sum(measure_tree_memory(child.pid) for child in get_new_children()))

    def get_new_children() -> list[psutil.Process]:
        return [child for child in psutil.Process().children() if child not in servers]

    sampler = threading.Thread(target=sample_memory, daemon=True)
    sampler.start()
    cpu_before, start_time = _get_children_cpu_seconds(), time.perf_counter()
    with log.open("w") as output:
        status = subprocess.call(command, shell=True, cwd=directory, stdout=output, stderr=output)
    seconds = time.perf_counter() - start_time
    finished.set()
    sampler.join()
    while orphans := get_new_children():
        for orphan in orphans:
            orphan.kill()
        psutil.wait_procs(orphans)
    if status:
        print(f"exit {status} from {command}\n{log.read_text()[-800:]}", file=sys.stderr)
    return ResourceUsage(seconds, _get_children_cpu_seconds() - cpu_before, max(peaks))


def _get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime

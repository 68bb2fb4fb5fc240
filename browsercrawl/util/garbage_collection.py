"""Garbage collector tuning for browsercrawl's own processes. The Python API does not apply it."""

import atexit
import gc

_GC_THRESHOLD = 20_000  # with the default, collections take a tenth of the start-up time


def configure_gc() -> None:
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips collecting every module's reference cycles at exit

"""Keeping the garbage collector, and so other people's finalisers, out of a stretch of code."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()
_pauses: set[object] = set()  # the collector is the process's, and threads pause it in any order
_was_running = False


@contextmanager
def collector_paused() -> Iterator[None]:
    global _was_running
    pause = object()
    try:
        with _lock:
            if not _pauses:
                _was_running = gc.isenabled()
            _pauses.add(pause)
            gc.disable()
        yield
    finally:
        with _lock:
            _pauses.discard(pause)
            if _was_running and not _pauses:
                gc.enable()

"""`sl.trace`, and `SEAMLINE_TRACE`."""

from __future__ import annotations

import atexit
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from seamline.timeline import spans
from seamline.timeline.file import TraceFile

_PATIENCE = 60  # seconds, for work that is still queued at the end


@contextmanager
def trace(path: str | os.PathLike[str]) -> Iterator[None]:
    """Writes a timeline of the work inside to a JSON file, which Perfetto opens.

    The end waits for that work. An inner trace takes over from an outer one until it ends.
    """
    outer, timeline = spans.current, spans.Timeline(TraceFile(path))
    spans.current = timeline
    try:
        yield
    finally:
        spans.current = outer
        timeline.close(_PATIENCE)


def trace_if_asked() -> None:
    # The variable is taken away, so that child processes do not write over the file.
    if path := os.environ.pop("SEAMLINE_TRACE", None):
        whole_run = ExitStack()
        whole_run.enter_context(trace(path))
        atexit.register(whole_run.close)

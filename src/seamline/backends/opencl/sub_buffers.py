"""Sub-buffers that the driver's own threads never get to destroy.

PoCL 7 walks a buffer's sub-buffers without a lock whenever a command uses the buffer. If a queued
command holds the last reference to one, it is destroyed in mid-walk, and the process aborts. So
the parent keeps a reference to each, and gives it up only once that is the last.
"""

from __future__ import annotations

from typing import Any

import pyopencl as cl


def sub_buffer(parent: Any, offset: int, nbytes: int) -> Any:
    kept: dict[tuple[int, int], Any] = vars(parent).setdefault("_seamline_sub_buffers", {})
    if (found := kept.get((offset, nbytes))) is None:
        for region, each in list(kept.items()):
            if each.reference_count == 1:
                kept.pop(region, None)
        found = kept[offset, nbytes] = parent.get_sub_region(offset, nbytes)
    return cl.Buffer.from_int_ptr(found.int_ptr, retain=True)  # so that its holder is counted

"""What a test can ask of the simulator in its own process."""

import ctypes
import functools

from .activation import is_installed

_CUDA_ERROR_UNKNOWN = 999


def reseed(seed: int) -> None:
    """Restart the sequence of choices that orders streams, nodes, blocks and threads."""
    _library().simulator_reseed(ctypes.c_uint64(seed))


def calls() -> dict[str, int]:
    """How often each driver function was called, by its name without a version suffix."""
    return _counts(_library().simulator_calls())


def reset_calls() -> None:
    _library().simulator_reset_calls()


def live_objects() -> dict[str, int]:
    """How many objects of each kind the caller has yet to destroy."""
    return _counts(_library().simulator_live_objects())


def pending() -> int:
    """How much queued work has not run. Event records and joins count too."""
    return _library().simulator_pending()


def set_memory_limit(nbytes: int | None) -> None:
    """Cap the device memory in use, what is allocated already included."""
    _library().simulator_set_memory_limit(ctypes.c_int64(-1 if nbytes is None else nbytes))


def drop_edge(number: int | None) -> None:
    """Make graphs that are instantiated from now on lose one edge, if they have that many.

    Edges are numbered from 0, by the node that they lead to, in the order of insertion.
    """
    _library().simulator_drop_edge(ctypes.c_int64(-1 if number is None else number))


def fail_call(name: str, after: int = 0, status: int = _CUDA_ERROR_UNKNOWN) -> None:
    """Let `after` calls of a driver function through, then fail one, which has no effect."""
    if not _library().simulator_fail_call(name.encode(), ctypes.c_uint64(after), int(status)):
        raise ValueError(f"the simulator has no driver function {name!r}")


def cancel_failures() -> None:
    """Withdraw the failures that `fail_call` arranged and no call has met."""
    _library().simulator_cancel_failures()


def clear_sticky_error() -> None:
    """Make the context usable after a fault. The work that was pending then stays skipped."""
    _library().simulator_clear_sticky_error()


def last_refusal() -> str:
    """The latest driver call that failed, and why."""
    return _library().simulator_last_refusal().decode()


@functools.cache
def _library() -> ctypes.CDLL:
    if not is_installed():
        raise RuntimeError("the simulator is not active; call simulator.install() first")
    library = ctypes.CDLL("libcuda.so.1")
    library.simulator_calls.restype = ctypes.c_char_p
    library.simulator_live_objects.restype = ctypes.c_char_p
    library.simulator_last_refusal.restype = ctypes.c_char_p
    library.simulator_pending.restype = ctypes.c_size_t
    library.simulator_fail_call.restype = ctypes.c_bool
    return library


def _counts(lines: bytes) -> dict[str, int]:
    return {name: int(count) for name, count in map(str.split, lines.decode().splitlines())}

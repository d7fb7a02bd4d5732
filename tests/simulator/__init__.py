"""A simulated CUDA driver, for testing without a GPU. See README.md in this folder."""

from .activation import install, is_installed, real_driver_present
from .controls import (
    calls,
    cancel_failures,
    clear_sticky_error,
    drop_edge,
    fail_call,
    last_refusal,
    live_objects,
    pending,
    reseed,
    reset_calls,
    set_memory_limit,
)

__all__ = [
    "calls",
    "cancel_failures",
    "clear_sticky_error",
    "drop_edge",
    "fail_call",
    "install",
    "is_installed",
    "last_refusal",
    "live_objects",
    "pending",
    "real_driver_present",
    "reseed",
    "reset_calls",
    "set_memory_limit",
]

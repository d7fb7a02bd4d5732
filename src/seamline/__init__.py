"""Record a Python function of small GPU kernels once; replay it on CUDA or OpenCL.

The names in `__all__` are the public interface. Every submodule is private.
"""

from seamline.backends.base import Framework
from seamline.collectives.group import ComputeWait, Group
from seamline.errors import (
    ArgumentError,
    CaptureError,
    CheckError,
    CollectiveError,
    CompileError,
    DeviceError,
    Error,
    NoDeviceError,
    OutOfMemory,
    Timeout,
)
from seamline.graphs.graph import Graph, graph
from seamline.plan.commands import CapturePathKind, CommandKind, SeamReason
from seamline.plan.nodes import CudaGraphNodeKind
from seamline.report.plan import Plan
from seamline.runtime.arguments import local, overwrites, readonly
from seamline.runtime.buffer import Buffer
from seamline.runtime.control import cond, switch, while_loop
from seamline.runtime.device import Device
from seamline.runtime.program import Kernel, Program
from seamline.runtime.seams import barrier, callback, external, host
from seamline.runtime.selection import device, devices
from seamline.runtime.work import Work
from seamline.timeline.trace import trace
from seamline.timeline.trace import trace_if_asked as _trace_if_asked

_trace_if_asked()

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "Buffer",
    "CaptureError",
    "CapturePathKind",
    "CheckError",
    "CollectiveError",
    "CommandKind",
    "CompileError",
    "ComputeWait",
    "CudaGraphNodeKind",
    "Device",
    "DeviceError",
    "Error",
    "Framework",
    "Graph",
    "Group",
    "Kernel",
    "NoDeviceError",
    "OutOfMemory",
    "Plan",
    "Program",
    "SeamReason",
    "Timeout",
    "Work",
    "barrier",
    "callback",
    "cond",
    "device",
    "devices",
    "external",
    "graph",
    "host",
    "local",
    "overwrites",
    "readonly",
    "switch",
    "trace",
    "while_loop",
]

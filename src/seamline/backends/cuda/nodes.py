"""For each kind of op: its node's parameters, and the calls that add and patch such a node."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from cuda.bindings import driver as cu

from seamline.backends.base import Op
from seamline.backends.cuda.api import Context
from seamline.plan.commands import CommandKind

_HOST, _DEVICE = cu.CUmemorytype.CU_MEMORYTYPE_HOST, cu.CUmemorytype.CU_MEMORYTYPE_DEVICE


class NodeSpec(NamedTuple):
    add: Callable[..., Any]  # takes the graph, the dependencies, their count, then `arguments`
    patch: Callable[..., Any]  # takes the executable, the node, then `arguments`
    arguments: tuple[Any, ...]
    keeps: object = None  # what the arguments point to


def _kernel(op: Op, context: Context) -> NodeSpec:
    (grid, block, _), shared_bytes, parameters = op.payload.launch(op.operands)
    node = cu.CUDA_KERNEL_NODE_PARAMS()
    node.func = op.payload.handle
    node.gridDimX, node.gridDimY, node.gridDimZ = grid
    node.blockDimX, node.blockDimY, node.blockDimZ = block
    node.sharedMemBytes = shared_bytes
    node.kernelParams = parameters.address
    return NodeSpec(cu.cuGraphAddKernelNode, cu.cuGraphExecKernelNodeSetParams, (node,), parameters)


def _memset(op: Op, context: Context) -> NodeSpec:
    (memory, offset), pattern = op.operands
    node = cu.CUDA_MEMSET_NODE_PARAMS()
    node.dst = memory.handle + offset
    node.value = int.from_bytes(pattern, "little")
    node.elementSize = len(pattern)
    node.width, node.height = op.payload // len(pattern), 1
    arguments = (node, context.handle)
    return NodeSpec(cu.cuGraphAddMemsetNode, cu.cuGraphExecMemsetNodeSetParams, arguments)


def _memcpy(op: Op, context: Context) -> NodeSpec:
    target, source = (memory.handle + offset for memory, offset in op.operands)
    node = cu.CUDA_MEMCPY3D()
    if op.kind is CommandKind.WRITE:
        node.srcMemoryType, node.srcHost = _HOST, source
    else:
        node.srcMemoryType, node.srcDevice = _DEVICE, source
    if op.kind is CommandKind.READ:
        node.dstMemoryType, node.dstHost = _HOST, target
    else:
        node.dstMemoryType, node.dstDevice = _DEVICE, target
    node.WidthInBytes, node.Height, node.Depth = op.payload, 1, 1
    arguments = (node, context.handle)
    return NodeSpec(cu.cuGraphAddMemcpyNode, cu.cuGraphExecMemcpyNodeSetParams, arguments)


_SPECS = {
    CommandKind.KERNEL: _kernel,
    CommandKind.FILL: _memset,
    CommandKind.WRITE: _memcpy,
    CommandKind.READ: _memcpy,
    CommandKind.COPY: _memcpy,
}


def spec(op: Op, context: Context) -> NodeSpec:
    return _SPECS[op.kind](op, context)


def is_idle(op: Op) -> bool:
    return op.kind is CommandKind.KERNEL and op.operands[0].empty

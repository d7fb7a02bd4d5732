"""For each kind of op: its node's parameters, and the calls that add and patch such a node."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from cuda.bindings import driver as cu

from seamline.backends.base import Op
from seamline.backends.cuda import signals
from seamline.backends.cuda.api import Context, call
from seamline.plan.commands import CommandKind

_HOST, _DEVICE = cu.CUmemorytype.CU_MEMORYTYPE_HOST, cu.CUmemorytype.CU_MEMORYTYPE_DEVICE


class NodeSpec(NamedTuple):
    add: Callable[..., Any]  # takes the graph, the dependencies, their count, then `arguments`
    patch: Callable[..., Any] | None  # takes the executable, the node, then `arguments`
    arguments: tuple[Any, ...]
    keeps: object = None  # what the arguments point to

    def apply(self, executable: Any, nodes: list[Any]) -> None:
        assert self.patch is not None  # the other kinds have no operand that can change
        for node in nodes:
            call(self.patch, executable, node, *self.arguments)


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


def _callback(op: Op, context: Context) -> NodeSpec:
    node = cu.CUDA_HOST_NODE_PARAMS()
    node.fn, node.userData = op.payload.address, op.payload.pointer
    return NodeSpec(cu.cuGraphAddHostNode, None, (node,))


def _event(op: Op, context: Context) -> NodeSpec:
    records = op.kind is CommandKind.EVENT_RECORD
    add = cu.cuGraphAddEventRecordNode if records else cu.cuGraphAddEventWaitNode
    return NodeSpec(add, None, (op.payload.event,))


def _semaphore(op: Op, context: Context) -> NodeSpec:
    if op.kind is CommandKind.SEMAPHORE_SIGNAL:
        node = cu.CUDA_EXT_SEM_SIGNAL_NODE_PARAMS()
        add = cu.cuGraphAddExternalSemaphoresSignalNode
        patch = cu.cuGraphExecExternalSemaphoresSignalNodeSetParams
    else:
        node = cu.CUDA_EXT_SEM_WAIT_NODE_PARAMS()
        add = cu.cuGraphAddExternalSemaphoresWaitNode
        patch = cu.cuGraphExecExternalSemaphoresWaitNodeSetParams
    node.extSemArray, node.paramsArray = [op.payload.handle], [signals.semaphore_parameters(op)]
    node.numExtSems = 1
    return NodeSpec(add, patch, (node,))


def _batch(op: Op, context: Context) -> NodeSpec:
    node = cu.CUDA_BATCH_MEM_OP_NODE_PARAMS()
    node.ctx, node.count, node.paramArray = context.handle, len(op.payload), signals.batch(op)
    return NodeSpec(cu.cuGraphAddBatchMemOpNode, cu.cuGraphExecBatchMemOpNodeSetParams, (node,))


def _allocation(op: Op, context: Context) -> NodeSpec:
    memory, _ = op.operands[0]
    node = cu.CUDA_MEM_ALLOC_NODE_PARAMS()
    node.bytesize = memory.nbytes
    node.poolProps.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    node.poolProps.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    node.poolProps.location.id = int(context.device)

    def cuGraphAddMemAllocNode(*arguments: Any) -> Any:
        answer = cu.cuGraphAddMemAllocNode(*arguments)
        memory.handle = int(node.dptr)  # for the nodes that are added after this one
        return answer

    return NodeSpec(cuGraphAddMemAllocNode, None, (node,))


def _free(op: Op, context: Context) -> NodeSpec:
    return NodeSpec(cu.cuGraphAddMemFreeNode, None, (op.operands[0][0].handle,))


def _join(op: Op, context: Context) -> NodeSpec:
    return NodeSpec(cu.cuGraphAddEmptyNode, None, ())


_SPECS = {
    CommandKind.CALLBACK: _callback,
    CommandKind.BARRIER: _join,
    CommandKind.EVENT_RECORD: _event,
    CommandKind.EVENT_WAIT: _event,
    CommandKind.SEMAPHORE_SIGNAL: _semaphore,
    CommandKind.SEMAPHORE_WAIT: _semaphore,
    CommandKind.WRITE_VALUE: _batch,
    CommandKind.WAIT_VALUE: _batch,
    CommandKind.ALLOCATE: _allocation,
    CommandKind.FREE: _free,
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

// From the driver's parameter structs to operations. Adding a node and changing one share these.
#pragma once

#include "../driver/graph.h"

namespace sim {

// The templates accept both versions of a struct: the typed calls' and cuGraphAddNode's.

Kernel kernel_from(const auto& p) {
    require(p.func || !p.kern, "context-free kernels are not simulated", CUDA_ERROR_NOT_SUPPORTED);
    return Kernel(p.func, {p.gridDimX, p.gridDimY, p.gridDimZ},
                  {p.blockDimX, p.blockDimY, p.blockDimZ}, p.sharedMemBytes, p.kernelParams,
                  p.extra);
}

inline Copy copy_from(const CUDA_MEMCPY3D& p, CUcontext context) {
    require_valid(context);
    return Copy::from(p);
}

Fill fill_from(const auto& p, CUcontext context) {
    require_valid(context);
    Fill fill(p.dst, p.pitch, p.value, p.elementSize, p.width, p.height);
    require(uint64_t{p.value} >> 8 * p.elementSize == 0,
            "a memset's value is wider than its elements");
    return fill;
}

HostCall host_call_from(const auto& p) { return HostCall(p.fn, p.userData); }

SignalSemaphores signals_from(const auto& p) {
    return {p.extSemArray, p.paramsArray, p.numExtSems};
}

WaitSemaphores waits_from(const auto& p) { return {p.extSemArray, p.paramsArray, p.numExtSems}; }

Batch batch_from(const auto& p) {
    require_valid(p.ctx);
    return Batch(p.paramArray, p.count, p.flags);
}

Allocate allocation_from(auto& p) {
    const CUmemPoolProps& pool = p.poolProps;
    require(pool.allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                pool.handleTypes == CU_MEM_HANDLE_TYPE_NONE &&
                pool.location.type == CU_MEM_LOCATION_TYPE_DEVICE && pool.location.id == 0,
            "an allocation node's pool is not pinned, unshared memory of this device");
    Allocate operation(p.bytesize, true);
    p.dptr = operation.allocation->base;
    return operation;
}

inline void require_zeroed_padding(const CUgraphNodeParams& p) {
    require(!p.reserved0[0] && !p.reserved0[1] && !p.reserved0[2] && !p.reserved2,
            "the reserved fields are not zero");
}

// The kinds of node whose parameters are all that there is to them, and can be set again.
inline Operation settable_operation_from(const CUgraphNodeParams& p) {
    switch (p.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return kernel_from(p.kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return copy_from(p.memcpy.copyParams, p.memcpy.copyCtx);
    case CU_GRAPH_NODE_TYPE_MEMSET: return fill_from(p.memset, p.memset.ctx);
    case CU_GRAPH_NODE_TYPE_HOST: return host_call_from(p.host);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return WaitEvent{events[p.eventWait.event]};
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return RecordEvent{events[p.eventRecord.event]};
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL: return signals_from(p.extSemSignal);
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT: return waits_from(p.extSemWait);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: return batch_from(p.memOp);
    default: throw Refusal{CUDA_ERROR_INVALID_VALUE, "this kind of node has no such parameters"};
    }
}

inline std::span<const CUgraphNode> node_list(const CUgraphNode* nodes, size_t count,
                                              const CUgraphEdgeData* edges = nullptr) {
    require(nodes || count == 0, "a list of nodes is null");
    for (size_t i = 0; edges && i < count; ++i) {
        require(!edges[i].from_port && !edges[i].to_port && !edges[i].type,
                "only default edges are simulated", CUDA_ERROR_NOT_SUPPORTED);
    }
    return {nodes, count};
}

}  // namespace sim

// A thread's place in its launch, and the ways in which threads meet.
#pragma once

#include "abi.h"

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace sim {

inline abi::Block* block;
alignas(1024) inline char dynamic_shared[abi::dynamic_shared_capacity];

// What an `extern __shared__` array is made to point to.
struct DynamicShared {
    template <class T>
    operator T*() const {
        return reinterpret_cast<T*>(dynamic_shared);
    }
};

inline unsigned thread_number() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

inline int lane() { return thread_number() % warpSize; }

// Other threads run during a meeting, and each sets threadIdx.
inline unsigned meet_block(bool vote) {
    uint3 own = threadIdx;
    unsigned votes = block->meet_block(thread_number(), vote);
    threadIdx = own;
    return votes;
}

template <class T>
abi::WarpValues meet_warp(unsigned lanes, T value) {
    uint3 own = threadIdx;
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    abi::WarpValues met = block->meet_warp(thread_number(), lanes, bits);
    threadIdx = own;
    return met;
}

// A source outside the caller's section of the warp leaves it its own value. One that takes no
// part gives an undefined value: here, all ones.
template <class T>
T shuffle(unsigned lanes, T value, int source, bool in_range) {
    abi::WarpValues met = meet_warp(lanes, value);
    if (!in_range) return value;
    unsigned long long bits = met.lanes >> source & 1 ? met.values[source] : ~0ull;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

template <class T>
unsigned lanes_with_same(unsigned lanes, T value) {
    abi::WarpValues met = meet_warp(lanes, value);
    unsigned same = 0;
    for (int i = 0; i < warpSize; ++i) same |= unsigned(met.values[i] == met.values[lane()]) << i;
    return same & met.lanes;
}

template <class T, class Combine>
T reduce_warp(unsigned lanes, T value, Combine combine) {
    abi::WarpValues met = meet_warp(lanes, value);
    for (int i = 0; i < warpSize; ++i) {
        if (met.lanes >> i & 1 && i != lane()) value = combine(value, T(met.values[i]));
    }
    return value;
}

}  // namespace sim

inline void __syncthreads() { sim::meet_block(false); }
inline int __syncthreads_count(int vote) { return sim::meet_block(vote); }
inline int __syncthreads_or(int vote) { return sim::meet_block(vote) != 0; }
inline int __syncthreads_and(int vote) { return sim::meet_block(!vote) == 0; }
inline void __syncwarp(unsigned lanes = ~0u) { sim::meet_warp(lanes, 0); }
inline unsigned __activemask() { return sim::meet_warp(0, 0).lanes; }

inline void __threadfence_block() { asm volatile("" ::: "memory"); }
inline void __threadfence() { __threadfence_block(); }
inline void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

template <class T>
T __shfl_sync(unsigned lanes, T value, int source, int width = warpSize) {
    return sim::shuffle(lanes, value, (sim::lane() & -width) + (source & (width - 1)), true);
}

template <class T>
T __shfl_up_sync(unsigned lanes, T value, unsigned delta, int width = warpSize) {
    return sim::shuffle(lanes, value, sim::lane() - delta, sim::lane() % width >= int(delta));
}

template <class T>
T __shfl_down_sync(unsigned lanes, T value, unsigned delta, int width = warpSize) {
    return sim::shuffle(lanes, value, sim::lane() + delta,
                        sim::lane() % width + int(delta) < width);
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int flipped, int width = warpSize) {
    int source = sim::lane() ^ flipped;
    return sim::shuffle(lanes, value, source, source < (sim::lane() & -width) + width);
}

#define WARP_REDUCTION(name, result)                                            \
    template <class T>                                                          \
    T __reduce_##name##_sync(unsigned lanes, T value) {                         \
        return sim::reduce_warp(lanes, value, [](T a, T b) { return result; }); \
    }
WARP_REDUCTION(add, a + b)
WARP_REDUCTION(min, a < b ? a : b)
WARP_REDUCTION(max, a < b ? b : a)
WARP_REDUCTION(and, a& b)
WARP_REDUCTION(or, a | b)
WARP_REDUCTION(xor, a ^ b)
#undef WARP_REDUCTION

inline unsigned __ballot_sync(unsigned lanes, int vote) {
    return __reduce_or_sync(lanes, unsigned(vote != 0) << sim::lane());
}

inline int __any_sync(unsigned lanes, int vote) { return __ballot_sync(lanes, vote) != 0; }
inline int __all_sync(unsigned lanes, int vote) { return __ballot_sync(lanes, !vote) == 0; }

template <class T>
unsigned __match_any_sync(unsigned lanes, T value) {
    return sim::lanes_with_same(lanes, value);
}

inline void __trap() { sim::block->fail(719, "called __trap"); }

using cudaGraphConditionalHandle = unsigned long long;
extern "C" inline void cudaGraphSetConditional(cudaGraphConditionalHandle handle, unsigned value) {
    sim::block->set_conditional(handle, value);
}

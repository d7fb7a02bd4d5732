// What every part of the simulator shares: its two kinds of error, handles and chance.
//
// One lock is held throughout each driver call, so nothing below the calls locks anything.
// Globals that own something are leaked on purpose: Python may still call in during exit.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sim {

// Thrown by a call that is turned down. The context stays usable.
struct Refusal {
    CUresult status;
    const char* reason;
};

// Thrown by work that goes wrong on the device. Its status sticks to the context.
struct Fault {
    CUresult status;
    std::string reason;
};

inline void require(bool holds, const char* reason, CUresult status = CUDA_ERROR_INVALID_VALUE) {
    if (!holds) throw Refusal{status, reason};
}

// What a parameter that may not be null points to.
template <class T>
T& deref(T* pointer) {
    require(pointer, "a pointer is null");
    return *pointer;
}

inline std::mutex driver_lock;
inline CUresult sticky_error = CUDA_SUCCESS;
inline thread_local bool inside_host_function = false;

inline void require_health() {
    require(sticky_error == CUDA_SUCCESS, "earlier work failed on the device", sticky_error);
}

// The one context there is: the primary context of the one device.
inline const CUcontext primary_context = reinterpret_cast<CUcontext>(0xC0DA0);
inline int context_references = 0;
inline bool initialised = false;
inline thread_local std::vector<CUcontext> context_stack;

inline void require_valid(CUcontext context) {
    require(context == primary_context, "no valid context is given or current on this thread",
            CUDA_ERROR_INVALID_CONTEXT);
    require(context_references > 0, "the context was released", CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

inline CUcontext current_context() {
    return context_stack.empty() ? nullptr : context_stack.back();
}

// Handles are serial numbers, never reused, so a stale one is always caught.
inline uintptr_t last_handle = 0x100000;

template <class Handle, class Value, CUresult if_unknown>
struct Registry {
    std::unordered_map<Handle, Value> entries;

    Handle add(Value value) {
        auto handle = reinterpret_cast<Handle>(last_handle += 16);
        entries.emplace(handle, std::move(value));
        return handle;
    }

    const Value& operator[](Handle handle) const {
        auto found = entries.find(handle);
        require(found != entries.end(), "the handle is unknown or was destroyed", if_unknown);
        return found->second;
    }

    Value remove(Handle handle) {
        Value value = (*this)[handle];
        entries.erase(handle);
        return value;
    }
};

// The source of every choice that CUDA leaves open. Unlike the standard distributions, it gives
// the same sequence for a seed with every C++ library.
struct Chance {
    uint64_t state = 0;

    size_t below(size_t limit) {
        uint64_t bits = state += 0x9E3779B97F4A7C15;
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
        return (bits ^ bits >> 31) % limit;
    }

    bool one_in(size_t odds) { return below(odds) == 0; }
};
inline Chance chance;

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
    return std::find(range.begin(), range.end(), value) != range.end();
}

}  // namespace sim

// How a driver function is defined:
//
//     DRIVER_CALL(cuMemFree, 3020, context)(CUdeviceptr address) { ... };
//
// The body takes the parameters that cuda.h declares, and throws a Refusal to fail. The number is
// the CUDA version that introduced this form of the function.
#pragma once

#include <functional>
#include <map>

#include "../driver/core.h"

namespace sim {

// What must hold before a call's body runs. Each includes those before it.
enum class Needs { nothing, init, health, context };

// What all versions of one function share.
struct CallRecord {
    const char* name;
    std::map<int, void*> versions;
    uint64_t count = 0;
    CUresult injected_status = CUDA_SUCCESS;
    uint64_t calls_before_injection = 0;
};

inline auto& call_records = *new std::map<std::string, CallRecord>;
inline auto& last_refusal = *new std::string;

CallRecord& register_call(const char* name, int version, void* entry);
CUresult dispatch(CallRecord& record, Needs needs, CUresult (*body)(void*), void* arguments);

template <class Signature, Needs needs>
struct Call;

template <class... Parameters, Needs needs>
struct Call<CUresult(Parameters...), needs> {
    const char* name;
    int version;

    template <class Body>
    static inline CallRecord* record;

    template <class Body>
    static CUresult entry(Parameters... arguments) {
        auto run = [&] {
            if constexpr (std::is_void_v<decltype(Body{}(arguments...))>) {
                return Body{}(arguments...), CUDA_SUCCESS;
            } else {
                return Body{}(arguments...);
            }
        };
        auto body = [](void* bound) { return (*static_cast<decltype(run)*>(bound))(); };
        return dispatch(*record<Body>, needs, body, &run);
    }

    template <class Body>
    bool operator=(Body) const {
        return record<Body> = &register_call(name, version, reinterpret_cast<void*>(entry<Body>));
    }
};

}  // namespace sim

// `#name` is the base name, while cuda.h's macros turn `::name` into its current version.
#define DRIVER_CALL(name, version, needs) \
    static const bool name##_##version = Call<decltype(::name), Needs::needs>{#name, version} = []

// For a form that cuda.h declares under a name of its own.
#define DRIVER_CALL_V2(name, version, needs) \
    static const bool name##_##version =     \
        Call<decltype(::name##_v2), Needs::needs>{#name, version} = []

#define EXPORTED extern "C" __attribute__((visibility("default")))

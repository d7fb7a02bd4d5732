// The way into the driver: looking up functions, and the checks that every call goes through.
#include <pthread.h>

#include "call.h"

namespace sim {
namespace {

bool in_forked_child = false;

struct Status {
    CUresult code;
    const char *name, *description;
};
constexpr Status statuses[] = {
#include "statuses.inc"  // made from cuda.h by build.py
};

const Status& find_status(CUresult code) {
    auto found = std::ranges::find(statuses, code, &Status::code);
    require(found != std::end(statuses), "the status is unknown");
    return *found;
}

void inject_failure(CallRecord& record) {
    if (record.injected_status == CUDA_SUCCESS || record.calls_before_injection-- > 0) return;
    throw Refusal{std::exchange(record.injected_status, CUDA_SUCCESS),
                  "a test injected this failure"};
}

}  // namespace

CallRecord& register_call(const char* name, int version, void* entry) {
    CallRecord& record = call_records[name];
    record.name = name;
    record.versions[version] = entry;
    return record;
}

CUresult dispatch(CallRecord& record, Needs needs, CUresult (*body)(void*), void* arguments) {
    // In both cases the lock may be held by a thread that cannot release it.
    if (inside_host_function) return CUDA_ERROR_NOT_PERMITTED;
    if (in_forked_child && needs != Needs::nothing) return CUDA_ERROR_NOT_INITIALIZED;

    std::lock_guard lock(driver_lock);
    ++record.count;
    try {
        inject_failure(record);
        if (needs >= Needs::init) {
            require(initialised, "cuInit was not called", CUDA_ERROR_NOT_INITIALIZED);
        }
        if (needs >= Needs::context) require_valid(current_context());
        if (needs >= Needs::health) require_health();
        return body(arguments);
    } catch (const Refusal& refusal) {
        last_refusal = std::string(record.name) + ": " + refusal.reason;
        if (getenv("CUDA_SIMULATOR_VERBOSE")) {
            fprintf(stderr, "simulated CUDA: %s\n", last_refusal.c_str());
        }
        return refusal.status;
    }
}

DRIVER_CALL(cuInit, 2000, nothing)(unsigned flags) {
    require(flags == 0, "the flags are not zero");
    require(!in_forked_child, "the process was forked after cuInit", CUDA_ERROR_NOT_INITIALIZED);
    const char* visible = getenv("CUDA_VISIBLE_DEVICES");
    require(!visible || visible[0] == '0' || std::string_view(visible).starts_with("GPU-"),
            "CUDA_VISIBLE_DEVICES hides the device", CUDA_ERROR_NO_DEVICE);
    if (std::exchange(initialised, true)) return;
    pthread_atfork(nullptr, nullptr, [] {
        in_forked_child = true;
        new (&driver_lock) std::mutex;
    });
};

DRIVER_CALL(cuDriverGetVersion, 2020, nothing)(int* version) { deref(version) = CUDA_VERSION; };

DRIVER_CALL(cuGetErrorName, 6000, nothing)(CUresult status, const char** name) {
    deref(name) = nullptr;
    *name = find_status(status).name;
};

DRIVER_CALL(cuGetErrorString, 6000, nothing)(CUresult status, const char** description) {
    deref(description) = nullptr;
    *description = find_status(status).description;
};

}  // namespace sim

// Gives the newest form of a function that `version` knows, or succeeds with a null pointer.
EXPORTED CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t,
                                   CUdriverProcAddressQueryResult* result) {
    if (!name || !function) return CUDA_ERROR_INVALID_VALUE;
    *function = nullptr;
    if (version > CUDA_VERSION) return CUDA_ERROR_INVALID_VALUE;

    auto outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    if (auto record = sim::call_records.find(name); record != sim::call_records.end()) {
        for (auto [since, entry] : record->second.versions) {
            if (since <= version) *function = entry;
        }
        outcome =
            *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
    if (result) *result = outcome;
    return CUDA_SUCCESS;
}

namespace sim {
DRIVER_CALL(cuGetProcAddress, 12000, nothing)(auto... arguments) {
    return ::cuGetProcAddress(arguments...);
};
}  // namespace sim

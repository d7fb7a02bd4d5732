// The calls that errand.h declares.
#include "../driver/stream.h"
#include "call.h"

namespace sim {
namespace {

const char* refusal_of(auto work) {
    std::lock_guard lock(driver_lock);
    try {
        require_health();
        return work(), nullptr;
    } catch (const Refusal& refusal) {
        return refusal.reason;
    }
}

}  // namespace
}  // namespace sim

EXPORTED const char* simulator_is_capturing(CUstream stream, bool* capturing) {
    return sim::refusal_of([&] { *capturing = sim::find_stream(stream)->capture != nullptr; });
}

EXPORTED const char* simulator_submit_errand(CUstream stream, const sim::ErrandPtr& errand) {
    return sim::refusal_of([&] { sim::find_stream(stream)->submit(sim::HostCall(errand)); });
}

EXPORTED void simulator_run_pending() {
    std::lock_guard lock(sim::driver_lock);
    sim::run_unasked();
}

// What the driver lends to the simulated NCCL: device work that waits for other processes.
#pragma once

#include <cuda.h>

#include <functional>
#include <memory>
#include <vector>

namespace sim {

// A graph shows it as a host node, and keeps it alive.
struct Errand {
    struct Range {
        const void* start;
        size_t size;
    };
    using Attempt = std::function<bool()>;  // repeated, under the driver's lock, until it is true

    std::vector<Range> touches;
    std::function<Attempt()> start;  // called anew for each run
};
using ErrandPtr = std::shared_ptr<const Errand>;

}  // namespace sim

#pragma GCC visibility push(default)
extern "C" {
// Each but the last returns why the driver refuses, or null.
const char* simulator_is_capturing(CUstream stream, bool* capturing);
const char* simulator_submit_errand(CUstream stream, const sim::ErrandPtr& errand);
void simulator_run_pending();
}
#pragma GCC visibility pop

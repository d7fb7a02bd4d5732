// External semaphores. An eventfd stands in for what Vulkan would export: its counter is a
// timeline's value, and a binary semaphore is signalled while the counter is not zero.
#pragma once

#include "core.h"

namespace sim {

class Semaphore {
public:
    explicit Semaphore(const CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC& description);
    Semaphore(const Semaphore&) = delete;
    ~Semaphore();

    void signal(uint64_t value);
    bool try_wait(uint64_t value);

private:
    uint64_t take_count();
    void add_count(uint64_t count);

    int descriptor;
    bool timeline;
};

inline auto& semaphores =
    *new Registry<CUexternalSemaphore, std::shared_ptr<Semaphore>, CUDA_ERROR_INVALID_HANDLE>;

}  // namespace sim

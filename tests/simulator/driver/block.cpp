#include "block.h"

#include "card.h"
#include "fiber.h"
#include "traps.h"

namespace sim {
namespace {

constexpr unsigned most_threads = limits::threads_per_block;

// Threads by their number in the block. Fixed in size, as a trap may abandon it at any moment.
struct ThreadList {
    unsigned threads[most_threads];
    unsigned size = 0;

    void add(unsigned thread) { threads[size++] = thread; }
    const unsigned* begin() const { return threads; }
    const unsigned* end() const { return threads + size; }
};

struct Waiter {
    Fiber fiber;
    unsigned expected_lanes, met_lanes;
    unsigned long long value;
};

const abi::Kernel* block_kernel;
Fiber launcher;
unsigned fibers_made;
Waiter waiters[most_threads];
unsigned long long warp_values[most_threads];
ThreadList at_barrier, at_warp_operation, released;
unsigned resumed;  // how many of `released` have had their turn
unsigned votes, votes_at_release;

void release_barrier() {
    for (unsigned thread : at_barrier) released.add(thread);
    at_barrier.size = 0;
    votes_at_release = votes;
    votes = 0;
}

// Releases each group of lanes that is complete. Lanes that have exited are not waited for, and
// a lane that expects nobody joins whichever lanes also expect nobody.
void release_warps() {
    constexpr unsigned width = limits::warp_size;
    unsigned alive[most_threads / width] = {}, waiting[most_threads / width] = {};
    for (unsigned thread : at_barrier) alive[thread / width] |= 1u << thread % width;
    for (unsigned thread : at_warp_operation) waiting[thread / width] |= 1u << thread % width;

    unsigned kept = 0;
    for (unsigned thread : at_warp_operation) {
        Waiter& waiter = waiters[thread];
        unsigned warp = thread / width, group = 0;
        for (unsigned lane = 0; lane < width; ++lane) {
            bool alike = waiters[warp * width + lane].expected_lanes == waiter.expected_lanes;
            if (alike) group |= waiting[warp] & 1u << lane;
        }
        if (waiter.expected_lanes & (alive[warp] | waiting[warp]) & ~group) {
            at_warp_operation.threads[kept++] = thread;
        } else {
            waiter.met_lanes = group;
            warp_values[thread] = waiter.value;
            released.add(thread);
        }
    }
    at_warp_operation.size = kept;
    if (released.size == 0) abandon(CUDA_ERROR_LAUNCH_FAILED, "waits for lanes that never arrive");
}

void start_threads();

Fiber next_fiber() {
    if (running_block.started < running_block.thread_count) {
        return make_fiber(fibers_made++, start_threads);
    }
    if (resumed == released.size) {
        resumed = released.size = 0;
        at_warp_operation.size ? release_warps() : release_barrier();
        if (released.size == 0) return launcher;
    }
    return waiters[released.threads[resumed++]].fiber;
}

void start_threads() {
    block_kernel->run_threads(block_kernel->function);
    Fiber finished;
    switch_fiber(&finished, next_fiber());
}

void suspend(unsigned thread) {
    Fiber& own = waiters[thread].fiber;
    own = nullptr;  // which next_fiber returns if it is this thread's turn again
    if (Fiber next = next_fiber()) switch_fiber(&own, next);
}

unsigned meet_block(unsigned thread, bool vote) {
    votes += vote;
    at_barrier.add(thread);
    suspend(thread);
    return votes_at_release;
}

abi::WarpValues meet_warp(unsigned thread, unsigned lanes, unsigned long long value) {
    waiters[thread].expected_lanes = lanes;
    waiters[thread].value = value;
    at_warp_operation.add(thread);
    suspend(thread);
    return {waiters[thread].met_lanes, warp_values + thread - thread % limits::warp_size};
}

}  // namespace

abi::Block running_block = {
    .meet_block = meet_block,
    .meet_warp = meet_warp,
    .fail = [](int status, const char* reason) { abandon(CUresult(status), reason); },
};

void run_block(const abi::Kernel& kernel) {
    block_kernel = &kernel;
    running_block.started = fibers_made = resumed = votes = 0;
    at_barrier.size = at_warp_operation.size = released.size = 0;
    switch_fiber(&launcher, next_fiber());
}

}  // namespace sim

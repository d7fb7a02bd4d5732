// Turns a crash in device work into a Fault, so that a bad kernel fails one test and not the run.
#pragma once

#include <functional>

#include "core.h"

namespace sim {

// Handles the processor's traps while it lives. Python and PoCL have handlers of their own,
// which apply again afterwards.
struct TrapHandlers {
    TrapHandlers();
    TrapHandlers(const TrapHandlers&) = delete;
    ~TrapHandlers();
};

// Runs `work`, which must own nothing: a trap leaves it without unwinding.
void run_contained(const char* name, const std::function<void()>& work);

// Leaves the contained work from any depth, even from a fiber.
[[noreturn]] void abandon(CUresult status, const char* reason);

}  // namespace sim

// Switching stacks. swapcontext would make a system call for every thread at every barrier.
#pragma once

#include <cstddef>

namespace sim {

// A suspended fiber is its stack pointer; its registers lie on that stack.
using Fiber = void*;

// Prepares a fiber on the stack numbered `stack`, dropping what ran there. `entry` never returns.
Fiber make_fiber(size_t stack, void (*entry)());

extern "C" void switch_fiber(Fiber* suspended, Fiber resumed);

}  // namespace sim

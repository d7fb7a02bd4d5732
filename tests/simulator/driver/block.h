// Runs the threads of one block.
//
// A fiber starts one thread after another, until one of them has to wait for others. That thread
// keeps the fiber, and a new fiber carries on. So a kernel with no barrier is a plain loop.
#pragma once

#include "../device/abi.h"

namespace sim {

// Every program reads its indices and arguments from here.
extern abi::Block running_block;

void run_block(const abi::Kernel& kernel);

}  // namespace sim

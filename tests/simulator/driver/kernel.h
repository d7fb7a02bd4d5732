// A kernel launch: checked when it is made, and run block by block in a shuffled order.
#pragma once

#include "module.h"

namespace sim {

// The values of a running graph's conditional handles.
using Conditions = std::unordered_map<CUgraphConditionalHandle, unsigned>;

struct Kernel {
    Kernel(CUfunction handle, abi::Index grid, abi::Index block, unsigned shared_bytes,
           void** parameters, void** extra);

    void run(Conditions* conditions) const;

    const Function* function;
    std::shared_ptr<Module> module;
    abi::Index grid, block;
    unsigned shared_bytes;
    std::vector<char> arguments;
};

}  // namespace sim

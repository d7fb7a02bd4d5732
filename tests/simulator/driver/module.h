// Modules: from a CUBIN or PTX image to the same program, compiled for the CPU.
//
// The image is only a key. Under it, the hook on NVRTC has stored the program as C++, headed by
// a manifest of what NVRTC made of each kernel. The C++ is compiled when first needed.
#pragma once

#include <list>

#include "../device/abi.h"
#include "memory.h"

namespace sim {

struct Module;

struct Function {
    Module* module;
    CUfunction handle;
    std::string name;
    unsigned max_threads, static_shared, dynamic_shared_limit;
    abi::Index required_block;  // zeros if any will do
    std::vector<unsigned> parameter_offsets, parameter_sizes;
    const abi::Kernel* code = nullptr;  // once the module is compiled

    size_t parameter_bytes() const {
        return parameter_sizes.empty() ? 0 : parameter_offsets.back() + parameter_sizes.back();
    }
};

struct Module : std::enable_shared_from_this<Module> {
    explicit Module(const void* image);
    ~Module();

    void compile();
    void unload();  // queued launches still run, but nothing new may use the module
    const Allocation& variable(const std::string& name);
    void poison_shared_memory(const Function& kernel, size_t dynamic_bytes) const;

    CUmodule handle = nullptr;
    std::list<Function> kernels;
    bool loaded = true;

private:
    std::string source_path, source;
    void* library = nullptr;
    abi::Program program = {};
    size_t static_shared_bytes = 0;
    std::map<std::string, Allocation> variables;
};

inline auto& modules = *new Registry<CUmodule, std::shared_ptr<Module>, CUDA_ERROR_INVALID_HANDLE>;
inline auto& functions = *new Registry<CUfunction, Function*, CUDA_ERROR_INVALID_HANDLE>;

std::string read_file(const std::string& path);  // empty if there is none

}  // namespace sim

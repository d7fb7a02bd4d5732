// How the driver enters a program. programs.py ends each with a table made by `describe`.
#pragma once

namespace sim {

template <class T>
constexpr bool is_pointer = false;
template <class T>
constexpr bool is_pointer<T*> = true;

template <unsigned... indices>
struct Indices {};

template <class... Parameters>
struct Entry {
    static constexpr abi::Parameter parameters[] = {{sizeof(Parameters), is_pointer<Parameters>}...,
                                                    {}};

    template <unsigned... i>
    static void call(void (*kernel)(Parameters...), Indices<i...>) {
        kernel(*(Parameters*)(block->arguments + block->argument_offsets[i])...);
    }

    static void run_threads(void (*kernel)()) {
        blockIdx = __builtin_bit_cast(uint3, block->index);
        blockDim = __builtin_bit_cast(uint3, block->size);
        gridDim = __builtin_bit_cast(uint3, block->grid_size);
        while (block->started < block->thread_count) {
            threadIdx = __builtin_bit_cast(uint3, block->threads[block->started++]);
            call(reinterpret_cast<void (*)(Parameters...)>(kernel),
                 Indices<__integer_pack(unsigned(sizeof...(Parameters)))...>{});
        }
    }
};

template <class... Parameters>
abi::Kernel describe(void (*kernel)(Parameters...)) {
    return {reinterpret_cast<void (*)()>(kernel), Entry<Parameters...>::run_threads,
            Entry<Parameters...>::parameters, sizeof...(Parameters)};
}

inline void touch_shared() {
    static thread_local volatile char anchor;
    anchor = 0;
}

}  // namespace sim

// Atomics. Only one thread runs at a time, and none is interrupted, so plain updates will do.
#pragma once

namespace sim {

// Keeps an operand from taking part in deducing the type: the address decides it.
template <class T>
struct Operand {
    using Type = T;
};

}  // namespace sim

#define ATOMIC_IN_SCOPE(name, result)                          \
    template <class T>                                         \
    T name(T* address, typename sim::Operand<T>::Type value) { \
        T old = *address;                                      \
        *address = result;                                     \
        return old;                                            \
    }
#define ATOMIC(name, result)              \
    ATOMIC_IN_SCOPE(name, result)         \
    ATOMIC_IN_SCOPE(name##_block, result) \
    ATOMIC_IN_SCOPE(name##_system, result)

ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicExch, value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicAnd, old& value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicInc, old >= value ? 0 : old + 1)
ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

#define COMPARE_AND_SWAP(name)                                  \
    template <class T>                                          \
    T name(T* address, typename sim::Operand<T>::Type expected, \
           typename sim::Operand<T>::Type value) {              \
        T old = *address;                                       \
        if (old == expected) *address = value;                  \
        return old;                                             \
    }

COMPARE_AND_SWAP(atomicCAS)
COMPARE_AND_SWAP(atomicCAS_block)
COMPARE_AND_SWAP(atomicCAS_system)

#undef ATOMIC_IN_SCOPE
#undef ATOMIC
#undef COMPARE_AND_SWAP

// What NVRTC predefines. Programs are preprocessed with this, and later compiled with runtime.h.
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __LP64__ 1
#define NULL 0

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __cudart_builtin__
#define __device_builtin__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __block_size__(...)
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __builtin_assume(condition) ((void)0)
#define assert(condition) \
    ((condition) ? (void)0 : ::sim::block->fail(710, "failed to assert " #condition))

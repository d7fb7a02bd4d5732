#include "check.h"

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

size_t everyone(void) { return get_global_size(0) * get_global_size(1); }
size_t last(void) { return everyone() - 1; }

TEST(work_items) {
    CHECK(get_work_dim() == 1 && last() == 7 && get_num_groups(0) == 1 && get_group_id(0) == 0);
    CHECK(get_global_id(0) == get_local_id(0) && get_local_size(2) == 1 && get_global_id(1) == 0);
}

TEST(calls_a_kernel) { work_items(report); }

__attribute__((reqd_work_group_size(8, 1, 1))) TEST(local_arrays) {
    local int ids[8];
    local float4 sum;
    int id = get_local_id(0);
    ids[id] = id;
    if (id == 0) sum = 2;
    barrier(CLK_LOCAL_MEM_FENCE);
    CHECK(ids[7 - id] == 7 - id && sum.w == 2);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
}

TEST(atomics) {
    local int count, lowest, bits;
    local long wide;
    local float swapped;
    int id = get_local_id(0);
    if (id == 0) count = lowest = bits = wide = swapped = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&count, 3), atomic_dec(&count), atom_sub(&count, 1);
    atomic_min(&lowest, -id), atomic_or(&bits, 1 << id), atom_add(&wide, -1L << 32);
    atomic_xchg(&swapped, 1.5f);
    barrier(CLK_LOCAL_MEM_FENCE);
    CHECK(count == 8 && lowest == -7 && bits == 255 && wide == -8L << 32 && swapped == 1.5f);
    CHECK(atomic_cmpxchg(&count, 0, 1) == 8);
}

TEST(copies) {
    local int ids[8], evens[4];
    global int *scratch = report + 100;
    int id = get_local_id(0);
    ids[id] = id;
    barrier(CLK_LOCAL_MEM_FENCE);
    event_t event = async_work_group_copy(scratch, ids, 8, 0);
    wait_group_events(1, &event);
    barrier(CLK_GLOBAL_MEM_FENCE);
    event = async_work_group_strided_copy(evens, scratch, 4, 2, 0);
    wait_group_events(1, &event);
    CHECK(evens[id / 2] == (id & ~1));
}

// Device and pinned memory. Both are host pages that end at a guard page.
#pragma once

#include <map>

#include "card.h"
#include "core.h"

namespace sim {

enum class Place {
    device,
    pinned,
    registered,  // the caller's own pages, pinned by cuMemHostRegister
    variable,    // a module's __device__ or __constant__ data
};

// A range of addresses that the driver knows, for as long as this object lives.
struct Allocation : std::enable_shared_from_this<Allocation> {
    Allocation(Place place, size_t size);                    // maps fresh, poisoned pages
    Allocation(Place place, size_t size, CUdeviceptr base);  // borrows pages
    Allocation(const Allocation&) = delete;
    ~Allocation();

    bool on_device() const { return place == Place::device || place == Place::variable; }

    const Place place;
    const size_t size;
    const CUdeviceptr base;
    const uint64_t id = ++last_id;
    bool usable = true;  // stream-ordered memory is so only between its allocation and its free
    bool from_graph = false;
    bool has_free_node = false;

private:
    static inline uint64_t last_id = 0;
};
using AllocationPtr = std::shared_ptr<Allocation>;

// The allocations that the caller has yet to free, by base address.
inline auto& unfreed = *new std::map<CUdeviceptr, AllocationPtr>;
inline size_t memory_limit = limits::memory;
inline size_t memory_in_use = 0;

// The allocation that holds all of the range, if one does. An empty range may lie at its end.
Allocation* find_allocation(CUdeviceptr address, size_t size = 1);
bool recently_freed(CUdeviceptr address);

// Throws a Fault unless the device may touch the range now.
void check_access(CUdeviceptr address, size_t size, const char* user);

// Fills memory with a pattern that is NaN both as float and as double.
void poison(void* start, size_t size);

inline char* bytes_at(CUdeviceptr address) { return reinterpret_cast<char*>(address); }
inline CUdeviceptr address_of(const void* pointer) {
    return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace sim

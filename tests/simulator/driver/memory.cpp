#include "memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <deque>

namespace sim {
namespace {

constexpr size_t allocation_alignment = 256;
constexpr size_t most_poisoned = 64
                                 << 20;  // beyond this, pages are left untouched and cost nothing
constexpr size_t quarantine_length = 256;

auto& allocations = *new std::map<CUdeviceptr, Allocation*>;

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// The pages behind an allocation. It sits as late in them as it can, so that an overrun soon
// meets the guard page.
struct Pages {
    explicit Pages(size_t size)
        : open(round_up(size, getpagesize())),
          total(open + getpagesize()),
          lead(open - round_up(size, allocation_alignment)) {}

    size_t open, total, lead;
    char* start = nullptr;
};

// Freed pages keep their addresses for a while, so that a late use cannot hit a new allocation.
auto& quarantine = *new std::deque<Pages>;

CUdeviceptr map_pages(Place place, size_t size) {
    require(size > 0, "an allocation is empty");
    size_t available = place == Place::device ? memory_limit - std::min(memory_in_use, memory_limit)
                                              : limits::memory;
    require(size <= available, "the allocation exceeds the free memory", CUDA_ERROR_OUT_OF_MEMORY);
    Pages pages(size);
    void* start = mmap(nullptr, pages.total, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(start != MAP_FAILED, "the host is out of memory", CUDA_ERROR_OUT_OF_MEMORY);
    mprotect(static_cast<char*>(start) + pages.open, pages.total - pages.open, PROT_NONE);
    poison(start, pages.open);
    return address_of(start) + pages.lead;
}

void retire_pages(const Allocation& allocation) {
    Pages pages(allocation.size);
    pages.start = bytes_at(allocation.base) - pages.lead;
    madvise(pages.start, pages.open, MADV_DONTNEED);
    // A stale NumPy array over pinned memory should fail its test, not end the test run.
    if (allocation.place == Place::pinned) {
        poison(pages.start, std::min<size_t>(pages.open, 1 << 20));
    } else {
        mprotect(pages.start, pages.open, PROT_NONE);
    }
    quarantine.push_back(pages);
    if (quarantine.size() > quarantine_length) {
        munmap(quarantine.front().start, quarantine.front().total);
        quarantine.pop_front();
    }
}

}  // namespace

Allocation::Allocation(Place place, size_t size)
    : Allocation(place, size, map_pages(place, size)) {}

Allocation::Allocation(Place place, size_t size, CUdeviceptr base)
    : place(place), size(size), base(base) {
    allocations[base] = this;
    if (place == Place::device) memory_in_use += size;
}

Allocation::~Allocation() {
    allocations.erase(base);
    if (place == Place::device) memory_in_use -= size;
    if (place == Place::device || place == Place::pinned) retire_pages(*this);
}

Allocation* find_allocation(CUdeviceptr address, size_t size) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return nullptr;
    Allocation* allocation = std::prev(after)->second;
    size_t offset = address - allocation->base;
    return offset <= allocation->size && size <= allocation->size - offset ? allocation : nullptr;
}

bool recently_freed(CUdeviceptr address) {
    return std::any_of(quarantine.begin(), quarantine.end(), [&](const Pages& pages) {
        return address - address_of(pages.start) < pages.total;
    });
}

void check_access(CUdeviceptr address, size_t size, const char* user) {
    Allocation* allocation = find_allocation(address, size);
    if (allocation && allocation->usable) return;
    const char* state = allocation                ? "is not allocated at this point of the work"
                        : recently_freed(address) ? "was freed"
                                                  : "lies outside every allocation";
    char text[128];
    snprintf(text, sizeof text, " uses memory at %#llx, which %s", address, state);
    throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS, user + std::string(text)};
}

void poison(void* start, size_t size) {
    constexpr uint32_t pattern = 0x7FF7A5A5;
    auto bytes = static_cast<char*>(start);
    size = std::min(size, most_poisoned);
    size_t filled = std::min(size, sizeof pattern);
    memcpy(bytes, &pattern, filled);
    for (; filled < size; filled *= 2)
        memcpy(bytes + filled, bytes, std::min(filled, size - filled));
}

}  // namespace sim

// Work that only touches memory: copies, fills, and waits on and writes of single values.
// Each checks its addresses when it is made, as a driver does, and again when it runs.
#pragma once

#include "memory.h"

namespace sim {

// One end of a copy.
struct Region {
    Region(CUmemorytype claimed, CUdeviceptr address, size_t pitch = 0, size_t slice_pitch = 0);

    CUdeviceptr address;
    size_t pitch, slice_pitch;
    bool on_device, pageable;
};

struct Copy {
    Copy(Region target, Region source, size_t width, size_t height = 1, size_t depth = 1);
    static Copy from(const CUDA_MEMCPY3D& parameters);

    void stage_source();  // reads it now, as a stream does with pageable memory
    void run() const;

    Region target, source;
    size_t width, height, depth;
    std::shared_ptr<std::string> staged;

private:
    size_t extent(const Region& region) const;
};

struct Fill {
    Fill(CUdeviceptr address, size_t pitch, unsigned value, unsigned element_size, size_t width,
         size_t height);

    void run() const;

    CUdeviceptr address;
    size_t pitch;
    unsigned value, element_size;
    size_t width, height;

private:
    size_t extent() const { return (height - 1) * pitch + width * element_size; }
};

struct ValueOperation {
    explicit ValueOperation(const CUstreamBatchMemOpParams& parameters);

    bool attempt() const;  // false while a wait is not satisfied

    CUstreamBatchMemOpType type;
    CUdeviceptr address = 0;
    uint64_t value = 0;
    unsigned size = 0, comparison = 0;
    bool waits = false;
};

}  // namespace sim

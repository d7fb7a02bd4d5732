#include "semaphore.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

namespace sim {

Semaphore::Semaphore(const CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC& description)
    : descriptor(description.handle.fd),
      timeline(description.type == CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD) {
    require(timeline || description.type == CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD,
            "a semaphore is not given by a file descriptor", CUDA_ERROR_NOT_SUPPORTED);
    std::string link = "/proc/self/fd/" + std::to_string(descriptor);
    char kind[64] = {};
    require(readlink(link.c_str(), kind, sizeof kind - 1) > 0 && strstr(kind, "[eventfd]"),
            "the descriptor is no eventfd");
}

Semaphore::~Semaphore() { close(descriptor); }

void Semaphore::signal(uint64_t value) { add_count(timeline ? std::max(take_count(), value) : 1); }

bool Semaphore::try_wait(uint64_t value) {
    uint64_t count = take_count();
    if (!timeline) return count > 0;
    add_count(count);  // reading an eventfd clears it, but a wait leaves a timeline as it was
    return count >= value;
}

uint64_t Semaphore::take_count() {
    pollfd request = {descriptor, POLLIN, 0};
    eventfd_t count = 0;
    if (::poll(&request, 1, 0) > 0) eventfd_read(descriptor, &count);
    return count;
}

void Semaphore::add_count(uint64_t count) {
    if (count) eventfd_write(descriptor, count);
}

}  // namespace sim

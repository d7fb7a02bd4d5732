#include "fiber.h"

#include <sys/mman.h>
#include <unistd.h>

#include "card.h"
#include "core.h"

// switch_fiber saves the registers that a callee must preserve, and ends by returning on the
// other stack. A new fiber's frame is laid out so that this return enters its function.
#if defined(__x86_64__)
constexpr size_t frame_words = 8, return_word = 6;
asm(R"(
    .pushsection .text
    .globl switch_fiber
    .hidden switch_fiber
    .type switch_fiber, @function
switch_fiber:
    .irp register, rbp, rbx, r12, r13, r14, r15
    pushq %\register
    .endr
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    popq %\register
    .endr
    ret
    .popsection
)");
#elif defined(__aarch64__)
constexpr size_t frame_words = 20, return_word = 11;
asm(R"(
    .pushsection .text
    .macro each_saved_pair operation
    \operation x19, x20, [sp, 0]
    \operation x21, x22, [sp, 16]
    \operation x23, x24, [sp, 32]
    \operation x25, x26, [sp, 48]
    \operation x27, x28, [sp, 64]
    \operation x29, x30, [sp, 80]
    \operation d8, d9, [sp, 96]
    \operation d10, d11, [sp, 112]
    \operation d12, d13, [sp, 128]
    \operation d14, d15, [sp, 144]
    .endm
    .balign 4
    .globl switch_fiber
    .hidden switch_fiber
    .type switch_fiber, %function
switch_fiber:
    sub sp, sp, 160
    each_saved_pair stp
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    each_saved_pair ldp
    add sp, sp, 160
    ret
    .popsection
)");
#else
#error "the simulator runs on x86-64 and AArch64"
#endif

namespace sim {

Fiber make_fiber(size_t stack, void (*entry)()) {
    constexpr size_t stack_bytes = 1 << 20;  // a CUDA thread may have 512 KB of local memory
    static char* stacks[limits::threads_per_block];
    if (!stacks[stack]) {
        void* pages = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (pages == MAP_FAILED) abort();
        mprotect(pages, getpagesize(), PROT_NONE);
        stacks[stack] = static_cast<char*>(pages);
    }
    // Staggered by a page and a few lines, or all tops would compete for the same cache and TLB
    // sets.
    char* top = stacks[stack] + stack_bytes - stack % 64 * (4096 + 320);
    void** frame = reinterpret_cast<void**>(top) - frame_words;
    std::fill_n(frame, frame_words, nullptr);
    frame[return_word] = reinterpret_cast<void*>(entry);
    return frame;
}

}  // namespace sim

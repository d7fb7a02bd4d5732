#include "traps.h"

#include <csetjmp>
#include <csignal>

namespace sim {
namespace {

constexpr int trapped_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
struct sigaction previous_actions[NSIG];

thread_local sigjmp_buf* way_out = nullptr;
CUresult abandoned_status;
const char* abandoned_reason;

void on_trap(int signal) {
    if (!way_out) {
        // Not ours. The instruction runs again, and traps into the handler that we displaced.
        sigaction(signal, &previous_actions[signal], nullptr);
    } else if (signal == SIGFPE) {
        abandon(CUDA_ERROR_LAUNCH_FAILED, "divided an integer by zero");
    } else if (signal == SIGILL || signal == SIGTRAP) {
        // Kernels are compiled to trap on a misaligned access.
        abandon(CUDA_ERROR_MISALIGNED_ADDRESS, "accessed a misaligned address");
    } else {
        abandon(CUDA_ERROR_ILLEGAL_ADDRESS, "accessed an illegal address");
    }
}

}  // namespace

TrapHandlers::TrapHandlers() {
    struct sigaction action = {};
    action.sa_handler = on_trap;
    action.sa_flags = SA_NODEFER | SA_ONSTACK;
    for (int signal : trapped_signals) sigaction(signal, &action, &previous_actions[signal]);
}

TrapHandlers::~TrapHandlers() {
    for (int signal : trapped_signals) sigaction(signal, &previous_actions[signal], nullptr);
}

void run_contained(const char* name, const std::function<void()>& work) {
    sigjmp_buf here;
    if (sigsetjmp(here, 0)) {
        way_out = nullptr;
        throw Fault{abandoned_status, std::string(name) + " " + abandoned_reason};
    }
    way_out = &here;
    work();
    way_out = nullptr;
}

void abandon(CUresult status, const char* reason) {
    abandoned_status = status;
    abandoned_reason = reason;
    siglongjmp(*way_out, 1);
}

}  // namespace sim

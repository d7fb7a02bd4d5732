// The functions of libnccl.so.2. Communicators are leaked, so a stale handle is always caught.
#include <utility>

#include "launch.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace nccl {
namespace {

thread_local int group_depth = 0;
thread_local std::vector<Call> group;
thread_local Result group_error = Result::ok;

Result guarded(auto body) {
    try {
        return body();
    } catch (const Refusal& refusal) {
        last_error = refusal.reason;
        if (group_depth > 0) group_error = refusal.result;
        return refusal.result;
    }
}

Communicator& alive(Communicator* communicator) {
    require(communicator && !communicator->stopped, "the communicator is null or was destroyed");
    return *communicator;
}

Communicator& ready(Communicator* communicator) {
    Communicator& self = alive(communicator);
    require(!self.in_progress, "the previous call is still in progress");
    require(!self.finalized, "the communicator was finalized");
    require(self.error == Result::ok, "the communicator has failed", self.error);
    return self;
}

Result launch_group() {
    std::vector<Call> calls = std::exchange(group, {});
    if (group_error != Result::ok || calls.empty()) return std::exchange(group_error, Result::ok);
    Communicator& self = *calls[0].communicator;
    ptrdiff_t unreceived = 0;
    for (const Call& call : calls) {
        require(call.communicator == &self && call.stream == calls[0].stream,
                "a simulated group has one communicator and one stream", Result::invalid_usage);
        unreceived += std::ranges::count(call.outgoing, self.rank, &Call::Message::peer) -
                      std::ranges::count(call.incoming, self.rank, &Call::Message::peer);
    }
    require(unreceived == 0, "a rank sends to itself without receiving in the same group",
            Result::invalid_usage);
    // A non-blocking call reaches the stream only once the caller has polled for it.
    return self.begin([calls, polls = 0]() mutable {
        if (++polls == 1) return false;
        return submit(calls), true;
    });
}

// `route` gives the call its messages.
Result issue(Communicator* communicator, CUstream stream, std::string label, Type type,
             size_t count, auto route) {
    return guarded([&] {
        Call call{&ready(communicator), stream, label, type, count * size_of(type)};
        route(call, *communicator);
        if (call.reduction) {
            require(*call.reduction <= Reduction::mean, "the reduction is unknown");
            call.label += std::to_string(int(*call.reduction)) + "/" + std::to_string(int(type));
        }
        if (count > 0) group.push_back(std::move(call));
        return group_depth > 0 ? Result::ok : launch_group();
    });
}

// One message for each rank, `stride` bytes apart.
std::vector<Call::Message> with_all(const Communicator& self, char* data, size_t stride = 0) {
    std::vector<Call::Message> messages;
    for (int peer = 0; peer < self.size; ++peer) messages.push_back({peer, data + peer * stride});
    return messages;
}

std::vector<Call::Message> with_one(const Communicator& self, int peer, char* data) {
    require(peer >= 0 && peer < self.size, "the root or peer is not a rank");
    return {{peer, data}};
}

Result tear_down(Communicator& self) {
    self.stopped = true;
    self.in_progress = nullptr;
    self.mailbox.leave();
    for (const auto& errand : self.captured) {
        while (!errand.expired()) std::this_thread::sleep_for(1ms);
    }
    return Result::ok;
}

bool is_flushed(const Communicator& self) {
    if (self.launches_finished != self.launches_queued) simulator_run_pending();
    return self.launches_finished == self.launches_queued || self.error != Result::ok;
}

}  // namespace

EXPORTED Result ncclGetVersion(int* version) { return *version = 23000, Result::ok; }

EXPORTED const char* ncclGetErrorString(Result result) {
    constexpr const char* texts[] = {"no error",       "CUDA error",       "system error",
                                     "internal error", "invalid argument", "invalid usage",
                                     "a peer has gone", "in progress"};
    return size_t(result) < std::size(texts) ? texts[size_t(result)] : "unknown result";
}

EXPORTED const char* ncclGetLastError(Communicator*) { return last_error.c_str(); }

EXPORTED Result ncclGetUniqueId(UniqueId* id) {
    return guarded([&] {
        *id = {};
        auto pattern = std::filesystem::temp_directory_path() / "simulated-nccl-XXXXXX";
        pattern.string().copy(id->folder, sizeof id->folder - 1);
        require(mkdtemp(id->folder), "cannot make a temporary folder", Result::system);
        return Result::ok;
    });
}

EXPORTED Result ncclCommInitRankConfig(Communicator** made, int size, UniqueId id, int rank,
                                       const Config* config) {
    return guarded([&] {
        require(rank >= 0 && rank < size, "the rank is out of range");
        require(!config || config->magic == 0xCAFEBEEF, "the configuration is not initialised");
        id.folder[sizeof id.folder - 1] = 0;
        *made = new Communicator(id, rank, size, !config || config->blocking != 0);
        std::thread(&Communicator::serve_peers, *made).detach();
        on_exit([](int, void* left) { static_cast<Communicator*>(left)->mailbox.leave(); }, *made);
        return (*made)->join();
    });
}

EXPORTED Result ncclCommGetAsyncError(Communicator* communicator, Result* state) {
    return guarded([&] { return *state = alive(communicator).poll(), Result::ok; });
}

EXPORTED Result ncclCommFinalize(Communicator* communicator) {
    return guarded([&] {
        ready(communicator).finalized = true;
        return communicator->begin([communicator] { return is_flushed(*communicator); });
    });
}

EXPORTED Result ncclCommDestroy(Communicator* communicator) {
    return guarded([&] {
        while (!is_flushed(alive(communicator))) std::this_thread::sleep_for(200us);
        return tear_down(*communicator);
    });
}

EXPORTED Result ncclCommAbort(Communicator* communicator) {
    return guarded([&] { return tear_down(alive(communicator)); });
}

EXPORTED Result ncclGroupStart() { return ++group_depth, Result::ok; }

EXPORTED Result ncclGroupEnd() {
    return guarded([] {
        require(group_depth > 0, "no group was started", Result::invalid_usage);
        return --group_depth > 0 ? Result::ok : launch_group();
    });
}

EXPORTED Result ncclAllReduce(char* source, char* target, size_t count, Type type,
                              Reduction reduction, Communicator* communicator, CUstream stream) {
    return issue(communicator, stream, "all_reduce", type, count, [&](Call& call, auto& self) {
        call.outgoing = with_all(self, source);
        call.incoming = with_all(self, target);
        call.reduction = reduction;
    });
}

EXPORTED Result ncclReduceScatter(char* source, char* target, size_t count, Type type,
                                  Reduction reduction, Communicator* communicator,
                                  CUstream stream) {
    return issue(communicator, stream, "reduce_scatter", type, count, [&](Call& call, auto& self) {
        call.outgoing = with_all(self, source, call.bytes);
        call.incoming = with_all(self, target);
        call.reduction = reduction;
    });
}

EXPORTED Result ncclAllGather(char* source, char* target, size_t count, Type type,
                              Communicator* communicator, CUstream stream) {
    return issue(communicator, stream, "all_gather", type, count, [&](Call& call, auto& self) {
        call.outgoing = with_all(self, source);
        call.incoming = with_all(self, target, call.bytes);
    });
}

EXPORTED Result ncclBroadcast(char* source, char* target, size_t count, Type type, int root,
                              Communicator* communicator, CUstream stream) {
    return issue(communicator, stream, "broadcast", type, count, [&](Call& call, auto& self) {
        if (self.rank == root) call.outgoing = with_all(self, source);
        call.incoming = with_one(self, root, target);
    });
}

EXPORTED Result ncclSend(char* source, size_t count, Type type, int peer,
                         Communicator* communicator, CUstream stream) {
    return issue(communicator, stream, "pair", type, count,
                 [&](Call& call, auto& self) { call.outgoing = with_one(self, peer, source); });
}

EXPORTED Result ncclRecv(char* target, size_t count, Type type, int peer,
                         Communicator* communicator, CUstream stream) {
    return issue(communicator, stream, "pair", type, count,
                 [&](Call& call, auto& self) { call.incoming = with_one(self, peer, target); });
}

}  // namespace nccl

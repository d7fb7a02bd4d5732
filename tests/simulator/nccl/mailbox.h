// How ranks reach each other: through files in a folder that they share.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

#include "types.h"

namespace nccl {

class Mailbox {
public:
    // A rank holds a lock for as long as it takes part, so its peers see even a crash.
    Mailbox(const std::filesystem::path& folder, int rank, int size)
        : folder(folder), size(size), presence(open_presence(rank, O_CREAT)) {
        require(presence >= 0, "the unique id is not from ncclGetUniqueId", Result::system);
        flock(presence, LOCK_EX);
    }

    void post(const std::string& name, std::string_view data) const {
        std::error_code ignored;
        auto draft = folder / (name + ".draft-" + std::to_string(getpid()));
        std::ofstream(draft, std::ios::binary) << data;
        std::filesystem::rename(draft, folder / name, ignored);
    }

    std::optional<std::string> read(const std::string& name) const {
        std::ifstream file(folder / name, std::ios::binary);
        if (!file) return std::nullopt;
        return (std::ostringstream() << file.rdbuf()).str();
    }

    bool holds(const std::string& name) const { return access((folder / name).c_str(), F_OK) == 0; }
    bool discard(const std::string& name) const { return unlink((folder / name).c_str()) == 0; }

    bool is_present(int rank) const {
        int file = open_presence(rank, 0);
        if (file < 0) return false;
        bool locked = flock(file, LOCK_SH | LOCK_NB) != 0;
        close(file);
        return locked;
    }

    // The last rank to leave removes the folder.
    void leave() {
        if (presence < 0) return;
        close(presence);
        presence = -1;
        for (int rank = 0; rank < size; ++rank) {
            if (is_present(rank)) return;
        }
        std::error_code ignored;
        std::filesystem::remove_all(folder, ignored);
    }

private:
    int open_presence(int rank, int flags) const {
        auto path = folder / ("present-" + std::to_string(rank));
        return open(path.c_str(), O_RDONLY | O_CLOEXEC | flags, 0600);
    }

    const std::filesystem::path folder;
    const int size;
    int presence;
};

}  // namespace nccl

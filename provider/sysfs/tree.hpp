#pragma once

#include <filesystem>
#include <optional>

#include "os/fd.hpp"

namespace verbena::provider {

// Emulates our devices' entries in /sys/class and /dev/infiniband, which exist in no file system.
// The top-level directories also list the kernel's real devices.

// Resolves a path as openat does. `folder` is used only for a relative path, and must then be the
// file descriptor of an emulated directory.
std::filesystem::path absolute_path(int folder, const char* path);

// Opens an emulated file or directory. Returns nothing if the path is not emulated, in which case
// the call should go to the kernel.
std::optional<os::Fd> open_in_tree(const std::filesystem::path& path, int flags);

}  // namespace verbena::provider

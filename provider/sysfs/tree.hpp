#pragma once

#include <filesystem>
#include <optional>

#include "os/fd.hpp"

namespace verbena::provider {

// Our devices' part of /sys/class and /dev/infiniband, which exists in no file system. The folders
// at its top list the kernel's real devices too.

// `folder` matters only for a relative path, and is then one of ours.
std::filesystem::path absolute_path(int folder, const char* path);

// Empty if the path is not ours, and the kernel should be asked.
std::optional<os::Fd> open_in_tree(const std::filesystem::path& path, int flags);

}  // namespace verbena::provider

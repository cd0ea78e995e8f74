#include "link/dpdk/hugepages.hpp"

#include <fmt/core.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <string_view>

namespace verbena::dpdk {
namespace {

constexpr std::uint64_t needed_mib = 64;

// Returns the free MiB in the hugepage pool behind a hugetlbfs mount. The mount's block size is its
// page size.
std::uint64_t free_mib_at(const std::string& mount) {
  struct statvfs status {};
  if (access(mount.c_str(), W_OK) != 0 || statvfs(mount.c_str(), &status) != 0) return 0;
  std::uint64_t pages = 0;
  std::ifstream{fmt::format("/sys/kernel/mm/hugepages/hugepages-{}kB/free_hugepages",
                            status.f_bsize >> 10)} >>
      pages;
  return pages * status.f_bsize >> 20;
}

std::optional<std::string> usable_mount() {
  std::ifstream mounts{"/proc/mounts"};
  for (std::string device, folder, type, rest;
       mounts >> device >> folder >> type && std::getline(mounts, rest);)
    if (type == "hugetlbfs" && free_mib_at(folder) >= needed_mib) return folder;
  return std::nullopt;
}

}  // namespace

std::vector<std::string> memory_arguments(const std::vector<std::string>& arguments) {
  const auto has = [&](std::string_view option) {
    return std::ranges::any_of(arguments, [&](const auto& one) { return one.starts_with(option); });
  };
  for (const char* choice : {"--no-huge", "--huge-", "--in-memory", "--legacy-mem", "--socket-",
                             "--single-file", "--proc-type"})
    if (has(choice)) return {};

  // Without --huge-unlink, the pages would stay allocated after the process has ended.
  if (const auto mount = usable_mount()) return {"--huge-dir=" + *mount, "--huge-unlink"};
  if (has("-m")) return {"--no-huge"};
  return {"--no-huge", fmt::format("-m{}", needed_mib)};
}

}  // namespace verbena::dpdk

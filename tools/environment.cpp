#include "tools/environment.hpp"

#include <cstdlib>

#include "base/error.hpp"

namespace verbena::tools {
namespace {

// With any RDMA device, Open MPI 5 and MPICH choose parts of libfabric that would break a job which
// works without one. A value that the user has set is kept.
constexpr auto workarounds = std::to_array<std::pair<const char*, const char*>>({
    // MPI_Fetch_and_op hangs on rxd, even over plain UDP.
    {"FI_PROVIDER", "^ofi_rxd"},
    // UCX's hook for sbrk bypasses libfabric's for brk, so the cache misses a shrinking heap.
    {"FI_MR_CACHE_MAX_COUNT", "0"},
});

// Appends `entry` to a colon-separated list, unless it is there already. It goes last because a
// sanitizer's runtime may have been put first on purpose.
Variable with_entry(const char* name, const char* inherited, const std::string& entry) {
  const std::string list = inherited ? inherited : "";
  if ((':' + list + ':').find(':' + entry + ':') != std::string::npos) return {name, list};
  return {name, list.empty() ? entry : list + ':' + entry};
}

}  // namespace

std::filesystem::path library_folder() {
  auto folder =
      std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() / "lib" / "verbena";
  for (const char* library : {"libverbena-shim.so", "libverbena-rdmav34.so"})
    if (!exists(folder / library))
      throw Error{ENOENT, "{:?} is missing; keep bin/ and lib/ together, or build again",
                  (folder / library).string()};
  if (folder.string().find_first_of(":;") != std::string::npos)
    throw Error{EINVAL, "the loader cannot use {:?}; move verbena to a path without ':' or ';'",
                folder.string()};
  return folder;
}

std::vector<Variable> environment_for(const Options& options,
                                      const std::filesystem::path& libraries,
                                      Destination destination) {
  const auto inherited = [&](const char* name) {
    return destination == Destination::here ? secure_getenv(name) : nullptr;
  };
  const auto appended = [&](const char* name, const std::string& entry) {
    return with_entry(name, inherited(name), entry);
  };
  std::vector variables{appended("RDMAV_DRIVERS", libraries / "libverbena")};
  // LD_PRELOAD treats a space as a separator, but LD_LIBRARY_PATH does not. So a directory whose
  // path contains a space has to go in LD_LIBRARY_PATH.
  if (libraries.string().find(' ') == std::string::npos) {
    variables.push_back(appended("LD_PRELOAD", libraries / "libverbena-shim.so"));
  } else {
    variables.push_back(appended("LD_LIBRARY_PATH", libraries));
    variables.push_back(appended("LD_PRELOAD", "libverbena-shim.so"));
  }
  // By default, a program built with ASan refuses to start if any library is preloaded ahead of
  // ASan's runtime. The shim is harmless there, because it forwards every `free`.
  variables.push_back(appended("ASAN_OPTIONS", "verify_asan_link_order=0"));
  for (const auto& [name, value] : workarounds)
    if (!inherited(name)) variables.push_back({name, value});
  for (const OptionInfo& option : option_table)
    if (const std::string& value = options.*option.member; !value.empty())
      variables.push_back({option.variable, value});
  return variables;
}

}  // namespace verbena::tools

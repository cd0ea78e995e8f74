#include "tools/environment.hpp"

#include <cstdlib>

#include "base/error.hpp"

namespace verbena::tools {
namespace {

// Appends `entry` to a colon-separated variable, unless it is there already. It goes last because a
// sanitizer's runtime may have been put first on purpose.
Variable appended(const char* name, const std::string& entry) {
  const char* inherited = secure_getenv(name);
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
                                      const std::filesystem::path& libraries) {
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
  for (const OptionInfo& option : option_table)
    if (const std::string& value = options.*option.member; !value.empty())
      variables.push_back({option.variable, value});
  return variables;
}

std::string export_line(const Variable& variable) {
  std::string quoted;
  for (const char c : variable.value) quoted += c == '\'' ? R"('\'')" : std::string{c};
  return fmt::format("export {}='{}'", variable.name, quoted);
}

}  // namespace verbena::tools

#include "abi/release.hpp"

#include <dlfcn.h>

#include <charconv>
#include <filesystem>
#include <string_view>

#include "abi/driver.hpp"
#include "base/error.hpp"

namespace verbena::abi {
namespace {

constexpr unsigned oldest_known = 36;
constexpr unsigned newest_known = 56;

// The last number but one, or 0.
unsigned release_of(std::string_view version) {
  version = version.substr(0, version.rfind('.'));
  version = version.substr(version.rfind('.') + 1);
  unsigned release = 0;
  std::from_chars(version.begin(), version.end(), release);
  return release;
}

}  // namespace

void check_release(const std::string& file_name) {
  const unsigned release = release_of(file_name);
  if (release < oldest_known || release > newest_known)
    throw Error{ENOSYS, "{:?} is not supported; use rdma-core {} to {}", file_name, oldest_known,
                newest_known};
  // The private part of a QP follows a public struct, which has grown over these releases.
  if (const unsigned built_for = release_of(VERBENA_IBVERBS_VERSION); release != built_for)
    throw Error{ENOSYS, "this build is for rdma-core {}, but the program uses {}; rebuild verbena",
                built_for, release};
}

void check_loaded_release() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&verbs_set_ops), &library);
  check_release(std::filesystem::canonical(library.dli_fname).filename());
}

}  // namespace verbena::abi

#include "abi/release.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <charconv>
#include <filesystem>
#include <string_view>

#include "base/error.hpp"

namespace verbena::abi {
namespace {

// Returns the second-to-last number of a dotted version, or 0 if there is none.
unsigned release_of(std::string_view version) {
  version = version.substr(0, version.rfind('.'));
  version = version.substr(version.rfind('.') + 1);
  unsigned release = 0;
  std::from_chars(version.begin(), version.end(), release);
  return release;
}

}  // namespace

unsigned Release::private_abi() const {
  for (const unsigned changed_in : {65, 64, 59, 57})
    if (number >= changed_in) return changed_in;
  return 34;
}

// Both sizes are computed from the offset of a member that every supported release has, so they are
// right whichever release's headers we are built with.

std::size_t Release::size_of_verbs_context() const {
  std::size_t size = sizeof(verbs_context) - offsetof(verbs_context, query_port);
  for (const unsigned added_in : {59, 59, 59, 62, 64, 64})
    if (number >= added_in) size += sizeof(void*);
  return size;
}

std::size_t Release::size_of_qp_ex() const {
  return offsetof(ibv_qp_ex, wr_atomic_write) + (number >= 45 ? 2 : 1) * sizeof(void*);
}

Release check_release(const std::string& file_name) {
  const Release release{release_of(file_name)};
  if (release.number < Release::oldest || release.number > Release::newest)
    throw Error{ENOSYS, "{:?} is not supported; use rdma-core {} to {}, or a newer verbena",
                file_name, Release::oldest, Release::newest};
  return release;
}

Release check_loaded_release() {
  static const Release release = [] {
    Dl_info library{};
    dladdr(find_symbol("ibv_open_device"), &library);
    return check_release(std::filesystem::canonical(library.dli_fname).filename());
  }();
  return release;
}

// Symbols are looked up at run time. The version of the private symbols changes with the private
// ABI, so a build that linked to them would not work with other releases.
void* find_symbol(const std::string& name) {
  void* library = dlopen("libibverbs.so.1", RTLD_NOW);
  if (!library) throw Error{ENOENT, "cannot load libibverbs.so.1; install libibverbs1"};
  void* symbol = dlsym(library, name.c_str());
  if (!symbol) throw Error{ENOSYS, "this libibverbs has no {}; use a stock release", name};
  return symbol;
}

}  // namespace verbena::abi

// Interposes dlsym, to hide our mapping calls from libraries that patch them.
//
// Open MPI and libfabric keep their registration caches right by overwriting the code of munmap and
// its relatives. They may find that code with dlsym(RTLD_DEFAULT). If that gave them ours, they
// would miss the calls that glibc's `free` makes directly, and go on using stale MRs.

#include <algorithm>
#include <array>
#include <cstring>

#include "shim/interpose.hpp"

namespace verbena::shim {
namespace {

using Dlsym = void*(void* handle, const char* name);

// The first version of dlsym, which every later glibc has too.
#ifdef __x86_64__
constexpr const char* first_version = "GLIBC_2.2.5";
#else
constexpr const char* first_version = "GLIBC_2.17";
#endif

constinit std::atomic<Dlsym*> next_dlsym{nullptr};

bool is_patched_by_others(const char* name) {
  static constexpr std::array names{"brk", "mmap", "mremap", "munmap", "sbrk", "shmat", "shmdt"};
  return std::ranges::any_of(names, [&](const char* one) { return std::strcmp(one, name) == 0; });
}

// Returns what RTLD_DEFAULT would find if the shim were not loaded.
[[gnu::noinline]] void* find_without_us(const char* name) {
  void* found = next_dlsym.load()(RTLD_DEFAULT, name);
  if (library_of(found) != library_of(&next_dlsym)) return found;
  void* volatile next = next_dlsym.load()(RTLD_NEXT, name);  // This must not be a tail call.
  return next;
}

}  // namespace

// dlsym tells from its return address which library is asking. So the last call here must be a tail
// call, and the shim is always built with optimisation.
VERBENA_INTERPOSE void* dlsym(void* handle, const char* name) noexcept {
  if (!next_dlsym) next_dlsym = reinterpret_cast<Dlsym*>(dlvsym(RTLD_NEXT, "dlsym", first_version));
  if (handle == RTLD_DEFAULT && is_patched_by_others(name)) return find_without_us(name);
  return next_dlsym.load()(handle, name);
}

}  // namespace verbena::shim

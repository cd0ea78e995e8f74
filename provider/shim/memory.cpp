// For the checker, which wants to know when registered memory goes away.

#include <sys/mman.h>

#include "shim/interpose.hpp"

namespace verbena::shim {
namespace {

constinit Next<int(void*, size_t)> next_munmap{"munmap"};
constinit std::atomic<bool> is_watching{false};

}  // namespace

void watch_unmapping() { is_watching = true; }

VERBENA_INTERPOSE int munmap(void* start, size_t length) noexcept {
  if (is_watching) call(&Hooks::on_unmap, start, length);
  return next_munmap(start, length);
}

}  // namespace verbena::shim

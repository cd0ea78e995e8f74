// Interposes the calls that can unmap, replace or protect the memory of an MR. An adapter would
// have pinned those pages. We cannot, so the provider has to be told.

#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>

#include "shim/interpose.hpp"

namespace verbena::shim {
namespace {

using Outcome = MappingChange::Outcome;

constexpr int mremap_dont_unmap = 4;  // MREMAP_DONTUNMAP, which glibc 2.28 does not define.

constinit Next<void*(void*, size_t, int, int, int, off_t)> next_mmap{"mmap"};
constinit Next<int(void*, size_t)> next_munmap{"munmap"};
constinit Next<void*(void*, size_t, size_t, int, ...)> next_mremap{"mremap"};
constinit Next<int(void*, size_t, int)> next_mprotect{"mprotect"};
constinit Next<int(void*, size_t, int, int)> next_pkey_mprotect{"pkey_mprotect"};
constinit Next<void*(int, const void*, int)> next_shmat{"shmat"};
constinit Next<int(const void*)> next_shmdt{"shmdt"};
constinit Next<int(void*)> next_brk{"brk"};
constinit Next<void*(intptr_t)> next_sbrk{"sbrk"};

// Records the size of each attached System V segment, because shmdt is given only the address. The
// table has room for as many segments as Linux allows by default.
struct Segment {
  std::atomic<const void*> start{nullptr};
  std::atomic<size_t> size{0};
};
constinit std::array<Segment, 4096> segments{};

std::uintptr_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }
std::uintptr_t page_up(std::uintptr_t address) {
  return (address + getpagesize() - 1) & -getpagesize();
}
Span pages_at(const void* start, size_t length) {
  return {number_of(start), page_up(number_of(start) + length)};
}

bool has_failed(int result) { return result != 0; }
bool has_failed(void* result) { return result == MAP_FAILED; }

// Runs a system call that changes mappings, and notifies the provider. If the call fails for any
// reason other than invalid arguments, it may have done part of its work, so the outcome is
// unknown.
template <class Call>
auto changing(MappingChange change, Call system_call, Outcome success = Outcome::done) {
  decltype(system_call()) result{};
  change_mapping(change, [&] {
    result = system_call();
    if (!has_failed(result)) return success;
    return errno == EINVAL || errno == EBADF ? Outcome::not_done : Outcome::unknown;
  });
  return result;
}

// Reports newly mapped pages. If an MR already covers their addresses, its own memory must have
// been unmapped by a call that the shim could not see.
void on_new_pages(Span pages) {
  change_mapping({"a raw system call or the C library", pages}, [] { return Outcome::done; });
}

void* on_mapped(void* start, size_t length) {
  if (!has_failed(start)) on_new_pages(pages_at(start, length));
  return start;
}

// The kernel silently ignores a program break that is too low, so success is checked by reading the
// break afterwards.
template <class Call>
auto moving_break(std::uintptr_t to, Call system_call) {
  const std::uintptr_t from = number_of(next_sbrk(0));
  decltype(system_call()) result{};
  bool has_moved = false;
  change_mapping({"brk", {page_up(to), page_up(from)}}, [&] {
    result = system_call();
    has_moved = number_of(next_sbrk(0)) == to;
    return has_moved ? Outcome::done : Outcome::not_done;
  });
  if (has_moved) on_new_pages({page_up(from), page_up(to)});
  return result;
}

Segment* segment_at(const void* start) {
  for (Segment& segment : segments)
    if (start && segment.start == start) return &segment;
  return nullptr;
}

void remember_segment(const void* start, size_t size) {
  Segment* segment = segment_at(start);
  for (auto* next = segments.begin(); !segment && next != segments.end(); ++next)
    if (const void* none = nullptr; next->start.compare_exchange_strong(none, start))
      segment = next;
  if (segment) segment->size = size;
}

size_t forget_segment(const void* start) {
  Segment* segment = segment_at(start);
  if (!segment) return 0;
  const size_t size = segment->size;
  segment->start = nullptr;
  return size;
}

// Resolves these functions at load time, because signal handlers and allocators call them, and
// dlsym is not safe there.
[[gnu::constructor]] void look_up_mapping_calls() {
  [](auto&... next) { (next.get(), ...); }(next_mmap, next_munmap, next_mremap, next_mprotect,
                                           next_brk, next_sbrk);
}

}  // namespace

VERBENA_INTERPOSE void* mmap(void* start, size_t length, int protection, int flags, int fd,
                             off_t offset) noexcept {
  const auto map = [&] { return next_mmap(start, length, protection, flags, fd, offset); };
  if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) != MAP_FIXED) return on_mapped(map(), length);
  return changing({"mmap with MAP_FIXED", pages_at(start, length)}, map);
}
VERBENA_ALIAS_64(mmap);

VERBENA_INTERPOSE int munmap(void* start, size_t length) noexcept {
  return changing({"munmap", pages_at(start, length)}, [&] { return next_munmap(start, length); });
}

VERBENA_INTERPOSE void* mremap(void* start, size_t length, size_t new_length, int flags,
                               ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* target = flags & (MREMAP_FIXED | mremap_dont_unmap) ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  const auto remap = [&] { return next_mremap(start, length, new_length, flags, target); };
  if (!are_mappings_watched) return remap();

  const Span before = pages_at(start, length);
  const Span after = pages_at(start, new_length);
  // Pages that stay in place must keep working for their MRs. So first try to resize without
  // moving, and allow a move only if that fails.
  if ((flags & ~MREMAP_MAYMOVE) == 0 && length != 0) {
    void* result = changing({"mremap", {after.end, before.end}},
                            [&] { return next_mremap(start, length, new_length, 0, nullptr); });
    if (!has_failed(result)) on_new_pages({before.end, after.end});
    if (!has_failed(result) || errno != ENOMEM || flags == 0) return result;
  }
  const auto move = [&] { return changing({"mremap", before}, remap); };
  if (!(flags & MREMAP_FIXED)) return on_mapped(move(), new_length);
  return changing({"mremap", pages_at(target, new_length)}, move);
}

VERBENA_INTERPOSE int mprotect(void* start, size_t length, int protection) noexcept {
  return changing({"mprotect", pages_at(start, length), protection},
                  [&] { return next_mprotect(start, length, protection); });
}

// The rights that a protection key grants differ between threads, so with a key the outcome is
// unknown.
VERBENA_INTERPOSE int pkey_mprotect(void* start, size_t length, int protection, int key) noexcept {
  return changing(
      {"mprotect", pages_at(start, length), protection},
      [&] { return next_pkey_mprotect(start, length, protection, key); },
      key > 0 ? Outcome::unknown : Outcome::done);
}

VERBENA_INTERPOSE void* shmat(int id, const void* start, int flags) noexcept {
  shmid_ds status{};
  shmctl(id, IPC_STAT, &status);
  const std::uintptr_t at = number_of(start) & -SHMLBA;
  const Span replaced = flags & SHM_REMAP ? Span{at, page_up(at + status.shm_segsz)} : Span{};
  void* result = changing({"shmat", replaced}, [&] { return next_shmat(id, start, flags); });
  if (!has_failed(result)) remember_segment(result, status.shm_segsz);
  return on_mapped(result, status.shm_segsz);
}

VERBENA_INTERPOSE int shmdt(const void* start) noexcept {
  return changing({"shmdt", pages_at(start, forget_segment(start))},
                  [&] { return next_shmdt(start); });
}

VERBENA_INTERPOSE int brk(void* end) noexcept {
  return moving_break(number_of(end), [&] { return next_brk(end); });
}

VERBENA_INTERPOSE void* sbrk(intptr_t increment) noexcept {
  return moving_break(number_of(next_sbrk(0)) + increment, [&] { return next_sbrk(increment); });
}

}  // namespace verbena::shim

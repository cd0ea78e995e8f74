#include "injector/injector.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <utility>

namespace verbena::injector {
namespace {

constinit thread_local Judge the_judge = nullptr;
constinit Heap* the_heap = nullptr;
constinit std::atomic<std::ptrdiff_t> live{0};

// The judge is unset while it runs, because it may allocate too.
bool fails(const char* step) {
  const Judge judge = std::exchange(the_judge, nullptr);
  const bool verdict = judge && judge(step);
  the_judge = judge;
  return verdict;
}

void* allocate(std::size_t size, std::size_t alignment) {
  if (fails("an allocation")) return nullptr;
  void* block = the_heap ? the_heap->allocate(size) : nullptr;
  if (!block && posix_memalign(&block, std::max(alignment, sizeof block), size) != 0)
    return nullptr;
  ++live;
  return block;
}

void* allocate_or_throw(std::size_t size, std::size_t alignment) {
  if (void* block = allocate(size, alignment)) return block;
  throw std::bad_alloc{};
}

void release(void* block) {
  if (!block) return;
  --live;
  if (!the_heap || !the_heap->take_back(block)) std::free(block);
}

}  // namespace

Judge set_judge(Judge judge) { return std::exchange(the_judge, judge); }
void set_heap(Heap* heap) { the_heap = heap; }
std::ptrdiff_t live_allocations() { return live; }

// Each of these takes at most six integers or pointers, so one signature can forward them all.
#define VERBENA_FALLIBLE(name, failure)                                                           \
  [[gnu::visibility("default")]] long fallible_##name(long, long, long, long, long,               \
                                                      long) asm(#name);                           \
  long fallible_##name(long a, long b, long c, long d, long e, long f) {                          \
    if (!fails(#name))                                                                            \
      return reinterpret_cast<decltype(&fallible_##name)>(dlsym(RTLD_NEXT, #name))(a, b, c, d, e, \
                                                                                   f);            \
    errno = ENOMEM;                                                                               \
    return failure;                                                                               \
  }

VERBENA_FALLIBLE(bind, -1)
VERBENA_FALLIBLE(connect, -1)
VERBENA_FALLIBLE(epoll_create1, -1)
VERBENA_FALLIBLE(epoll_ctl, -1)
VERBENA_FALLIBLE(eventfd, -1)
VERBENA_FALLIBLE(fcntl, -1)
VERBENA_FALLIBLE(ftruncate, -1)
VERBENA_FALLIBLE(listen, -1)
VERBENA_FALLIBLE(memfd_create, -1)
VERBENA_FALLIBLE(open, -1)
VERBENA_FALLIBLE(pread, -1)
VERBENA_FALLIBLE(pwrite, -1)
VERBENA_FALLIBLE(sendmsg, -1)
VERBENA_FALLIBLE(setsockopt, -1)
VERBENA_FALLIBLE(shm_open, -1)
VERBENA_FALLIBLE(socket, -1)
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // Sanitizers call them early.
VERBENA_FALLIBLE(mmap, -1)
VERBENA_FALLIBLE(pthread_create, EAGAIN)
#endif

}  // namespace verbena::injector

using verbena::injector::allocate, verbena::injector::allocate_or_throw, verbena::injector::release;

// NOLINTBEGIN(misc-new-delete-overloads): it does not see that the sized forms are there too.
void* operator new(std::size_t size) { return allocate_or_throw(size, alignof(std::max_align_t)); }
void* operator new[](std::size_t size) { return operator new(size); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate_or_throw(size, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size, alignof(std::max_align_t));
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { release(block); }
void operator delete[](void* block) noexcept { release(block); }
void operator delete[](void* block, std::size_t /*size*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { release(block); }
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  release(block);
}
// NOLINTEND(misc-new-delete-overloads)

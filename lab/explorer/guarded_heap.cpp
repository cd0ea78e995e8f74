#include "explorer/guarded_heap.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "base/error.hpp"
#include "explorer/run.hpp"

namespace verbena::explorer {
namespace {

const std::size_t page_size = getpagesize();
constexpr std::size_t arena_pages = 1 << 16;
constexpr std::size_t margin = 64;
constexpr std::byte junk{0xaa};  // A pointer made of these bytes is invalid.

std::size_t pages_for(std::size_t size) { return (size + margin + page_size - 1) / page_size; }

std::byte* map_arena() {
  void* arena = mmap(nullptr, arena_pages * page_size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (arena == MAP_FAILED) throw Error{ENOMEM, "cannot map the explorer's heap"};
  return static_cast<std::byte*>(arena);
}

}  // namespace

GuardedHeap::GuardedHeap() : arena_{map_arena()}, blocks_(arena_pages) { injector::set_heap(this); }

GuardedHeap& GuardedHeap::get() {
  static auto* const never_destroyed = new GuardedHeap;
  return *never_destroyed;
}

void GuardedHeap::reset() {
  mprotect(arena_, pages_used_ * page_size, PROT_READ | PROT_WRITE);
  std::fill_n(blocks_.begin(), pages_used_, Block{});
  pages_used_ = live_ = 0;
  is_guarding_ = true;
}

bool GuardedHeap::contains(const void* address) const {
  return address >= arena_ && address < arena_ + arena_pages * page_size;
}

void* GuardedHeap::allocate(std::size_t size) {
  if (!is_in_use_) return nullptr;
  if (pages_for(size) > arena_pages - pages_used_)
    Run::fail(Failure::Kind::leak, "the heap is full");
  std::byte* block = arena_ + pages_used_ * page_size;
  blocks_[pages_used_] = {size, true};
  pages_used_ += pages_for(size);
  ++live_;
  std::memset(block, std::to_integer<int>(junk), size + margin);
  return block;
}

bool GuardedHeap::take_back(void* block) {
  if (!contains(block)) return false;
  auto* start = static_cast<std::byte*>(block);
  Block& record = blocks_[(start - arena_) / page_size];
  if (!std::exchange(record.is_live, false))
    Run::fail(Failure::Kind::double_release, "the thread frees a block that is already free");
  if (std::ranges::count(std::span{start + record.size, margin}, junk) != margin)
    Run::fail(Failure::Kind::overrun, "bytes past the end of a block have been written");
  --live_;
  if (is_guarding_) mprotect(start, pages_for(record.size) * page_size, PROT_NONE);
  return true;
}

}  // namespace verbena::explorer

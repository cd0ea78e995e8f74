#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <memory>
#include <memory_resource>
#include <type_traits>

namespace verbena {

// An array of `count` values. It is left uninitialised, so that its pages take no physical memory
// until they are used.
template <class T>
class Storage {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Storage(std::size_t count, std::pmr::memory_resource* memory)
      : values_{count == 0 ? nullptr : Allocator{memory}.allocate(count), {memory, count}} {}

  T& operator[](std::size_t index) const { return values_[index]; }

 private:
  using Allocator = std::pmr::polymorphic_allocator<T>;
  struct Free {
    void operator()(T* values) const { Allocator{memory}.deallocate(values, count); }
    std::pmr::memory_resource* memory;
    std::size_t count;
  };

  std::unique_ptr<T[], Free> values_;
};

// A bounded FIFO queue. An entry keeps its index from push to pop, so that a task can remember its
// position in the queue. Indices count up and wrap at 2^32.
template <class T>
class Ring {
 public:
  using Index = std::uint32_t;

  explicit Ring(std::uint32_t at_least,
                std::uint32_t at_most = std::numeric_limits<std::uint32_t>::max(),
                std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : slots_{at_least == 0 ? 0 : std::bit_ceil(at_least)},
        mask_{slots_ - 1},
        capacity_{std::min(slots_, at_most)},
        entries_{slots_, memory} {}

  std::uint32_t capacity() const { return capacity_; }
  std::uint32_t size() const { return tail_ - head_; }
  bool empty() const { return head_ == tail_; }
  bool full() const { return size() == capacity_; }

  Index head() const { return head_; }
  Index tail() const { return tail_; }
  T& operator[](Index index) { return entries_[slot(index)]; }
  T& front() { return (*this)[head_]; }
  const T& front() const { return entries_[slot(head_)]; }

  void push(const T& entry) { (*this)[tail_++] = entry; }
  // To build an entry in place, write to `next()` and then call `push_next()`. The data path does
  // this instead of `push`, because copying a value whose fields have only just been stored stalls
  // the processor until all its earlier stores have completed.
  T& next() { return (*this)[tail_]; }
  void push_next() { ++tail_; }
  void pop() {
    if (++head_ == tail_) clear();
  }
  // Removes the entries from `index` to the tail.
  void truncate(Index index) { tail_ = index; }
  // An empty ring starts again at its first slot, so a large ring that is lightly used touches only
  // a little memory.
  void clear() { first_slot_ = head_ = tail_; }

  // Enlarges the ring, keeping the entries and their indices. If this throws, nothing has changed.
  void grow(std::uint32_t at_least) {
    if (at_least <= capacity_) return;
    Ring aside{at_least};
    aside.take_over(*this);
    std::swap(*this, aside);
  }

  // Copies the entries of `other`, with their indices, into this ring, which must be new and large
  // enough. To resize a ring, create a new one, call this on it, and swap the two. A failed
  // allocation then leaves the old ring intact.
  void take_over(Ring& other) {
    first_slot_ = head_ = tail_ = other.head_;
    while (tail_ != other.tail_) push(other[tail_]);
  }

 protected:
  std::uint32_t slots() const { return slots_; }
  std::uint32_t slot(Index index) const { return (index - first_slot_) & mask_; }

 private:
  std::uint32_t slots_;
  std::uint32_t mask_;
  std::uint32_t capacity_;
  Index first_slot_ = 0;
  Index head_ = 0;
  Index tail_ = 0;
  Storage<T> entries_;
};

}  // namespace verbena

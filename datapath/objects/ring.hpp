#pragma once

#include <bit>
#include <cstdint>
#include <memory>

namespace verbena {

// A bounded queue whose entries keep their index from push to pop, so that a task can hold a place
// in it. Indices count up and wrap. Pages that no entry has reached stay untouched.
template <class T>
class Ring {
 public:
  using Index = std::uint32_t;

  explicit Ring(std::uint32_t at_least = 0)
      : capacity_{at_least == 0 ? 0 : std::bit_ceil(at_least)},
        entries_{std::make_unique_for_overwrite<T[]>(capacity_)} {}

  std::uint32_t capacity() const { return capacity_; }
  std::uint32_t size() const { return tail_ - head_; }
  bool empty() const { return head_ == tail_; }
  bool full() const { return size() == capacity_; }

  Index head() const { return head_; }
  Index tail() const { return tail_; }
  std::uint32_t slot(Index index) const { return index & (capacity_ - 1); }
  T& operator[](Index index) { return entries_[slot(index)]; }
  T& front() { return (*this)[head_]; }
  const T& front() const { return entries_[slot(head_)]; }

  void push(const T& entry) { (*this)[tail_++] = entry; }
  void pop() { ++head_; }
  // Takes back the entries from `index` on.
  void truncate(Index index) { tail_ = index; }
  void clear() { head_ = tail_; }

 private:
  std::uint32_t capacity_;
  Index head_ = 0;
  Index tail_ = 0;
  std::unique_ptr<T[]> entries_;
};

}  // namespace verbena

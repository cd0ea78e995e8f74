#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.hpp"
#include "base/pooled.hpp"
#include "memory/range.hpp"

namespace verbena {

// Device memory. It is ordinary memory here, but as scarce and as particular as an adapter's.
class Dm {
 public:
  using Budget = Sync::Atomic<std::uint32_t>;  // The bytes that are left.

  Dm(std::uint64_t length, Budget& budget);
  Dm(const Dm&) = delete;
  ~Dm();

  std::size_t size() const { return memory_.size(); }
  // Each throws a Refusal unless the range lies within. A copy moves whole 32-bit words.
  MutableBytes bytes(Range range);
  MutableBytes bytes_to_copy(Range range);

 private:
  Budget& budget_;
  std::vector<std::byte> memory_;
};

}  // namespace verbena

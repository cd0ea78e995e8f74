#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.hpp"
#include "base/pooled.hpp"
#include "memory/range.hpp"

namespace verbena {

// Device memory (ibv_alloc_dm). It is ordinary heap memory here, but it has a size limit and
// alignment rules as on a hardware adapter.
class Dm {
 public:
  using Budget = Sync::Atomic<std::uint32_t>;  // The bytes of device memory still unallocated.

  Dm(std::uint64_t length, Budget& budget);
  Dm(const Dm&) = delete;
  ~Dm();

  std::size_t size() const { return memory_.size(); }
  // Both throw a Refusal unless `range` lies within the allocation. `bytes_to_copy` also requires
  // the start and the length to be multiples of 4 bytes.
  MutableBytes bytes(Range range);
  MutableBytes bytes_to_copy(Range range);

 private:
  Budget& budget_;
  std::vector<std::byte> memory_;
};

}  // namespace verbena

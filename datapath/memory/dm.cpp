#include "memory/dm.hpp"

namespace verbena {

Dm::Dm(std::uint64_t length, Budget& budget) : budget_{budget}, memory_(length) {
  std::uint32_t left = budget.load();
  do require(length <= left, "device memory is used up", ENOMEM);
  while (!budget.compare_exchange_weak(left, static_cast<std::uint32_t>(left - length)));
}

Dm::~Dm() { budget_.fetch_add(static_cast<std::uint32_t>(memory_.size())); }

MutableBytes Dm::bytes(Range range) {
  require(Range{0, memory_.size()}.contains(range), "the range runs past the device memory");
  return MutableBytes{memory_}.subspan(range.start, range.length);
}

MutableBytes Dm::bytes_to_copy(Range range) {
  require(Range{0, memory_.size()}.contains(range), "the copy runs past the device memory", EFAULT);
  require(range.start % 4 == 0 && range.length % 4 == 0,
          "the offset and length must be multiples of 4");
  return bytes(range);
}

}  // namespace verbena

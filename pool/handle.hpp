#pragma once

#include <cstdint>

namespace verbena::pool {

// A weak reference to a pooled T. A handle does not keep its object alive, and is always safe to
// look up: the generation distinguishes the object from later ones in the same slot, and the pool
// number distinguishes it from the objects of other pools.
template <class T>
class Handle {
 public:
  static constexpr std::uint32_t max_index = (1U << 24) - 1;
  static constexpr std::uint32_t max_generation = (1U << 24) - 1;

  // The null handle. Generations start at 1, so it matches no object.
  constexpr Handle() = default;
  constexpr Handle(std::uint16_t pool, std::uint32_t generation, std::uint32_t index)
      : bits_{std::uint64_t{pool} << 48 | std::uint64_t{generation} << 24 | index} {}

  constexpr std::uint16_t pool() const { return static_cast<std::uint16_t>(bits_ >> 48); }
  constexpr std::uint32_t generation() const { return (bits_ >> 24) & max_generation; }
  constexpr std::uint32_t index() const { return bits_ & max_index; }

  friend constexpr bool operator==(Handle, Handle) = default;

 private:
  std::uint64_t bits_ = 0;
};

}  // namespace verbena::pool

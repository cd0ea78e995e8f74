#pragma once

#include <cstdint>

namespace verbena::pool {

// A weak name for a pooled T. It keeps nothing alive, and is safe to look up for ever: the
// generation tells it from later tenants of its slot, and the pool number from foreign objects.
template <class T>
class Handle {
 public:
  static constexpr std::uint32_t max_index = (1U << 24) - 1;
  static constexpr std::uint32_t max_generation = (1U << 24) - 1;

  // Generations start at 1, so this names nothing.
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

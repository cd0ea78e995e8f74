#pragma once

#include <cstdint>

namespace verbena::wire {

// A packet sequence number: 24 bits that wrap. It has no `<`, since order is relative.
class Psn {
 public:
  static constexpr std::uint32_t mask = (1U << 24) - 1;

  constexpr Psn() = default;
  constexpr explicit Psn(std::uint32_t value) : value_{value & mask} {}

  constexpr std::uint32_t value() const { return value_; }

  // The forward distance from `earlier` to this PSN, modulo 2^24.
  constexpr std::uint32_t since(Psn earlier) const { return (value_ - earlier.value_) & mask; }

  // Whether this PSN is one of the 2^23 before `other`, which the specification treats as
  // duplicates.
  constexpr bool is_behind(Psn other) const { return since(other) > mask / 2; }

  constexpr Psn& operator+=(std::uint32_t steps) { return *this = *this + steps; }
  friend constexpr Psn operator+(Psn psn, std::uint32_t steps) { return Psn{psn.value_ + steps}; }
  friend constexpr Psn operator-(Psn psn, std::uint32_t steps) { return Psn{psn.value_ - steps}; }
  friend constexpr bool operator==(Psn, Psn) = default;

 private:
  std::uint32_t value_ = 0;
};

}  // namespace verbena::wire

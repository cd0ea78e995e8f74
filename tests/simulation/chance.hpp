#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <random>
#include <stdexcept>

#include "base/time.hpp"

namespace verbena::simulation {

// The source of every random choice in a run. It avoids the standard library's distributions, so a
// seed gives the same run with any compiler.
class Chance {
 public:
  explicit Chance(std::uint64_t seed) : random_{seed} {}

  std::uint64_t bits() { return random_(); }
  std::uint32_t below(std::size_t end) { return static_cast<std::uint32_t>(bits() % end); }
  bool percent(unsigned share) { return below(100) < share; }
  Duration up_to(Duration most) { return Duration{bits() % (most.count() + 1)}; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return std::data(choices)[below(choices.size())];
  }

 private:
  std::mt19937_64 random_;
};

template <class... Args>
void expect(bool condition, fmt::format_string<Args...> complaint, Args&&... args) {
  if (!condition) throw std::logic_error{fmt::format(complaint, std::forward<Args>(args)...)};
}

}  // namespace verbena::simulation

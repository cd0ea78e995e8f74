#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdio>
#include <cstdlib>
#include <span>

#include "base/bytes.hpp"

namespace verbena::fuzz {

// One run's bytes, read as a series of choices.
class Input : public FuzzedDataProvider {
 public:
  using FuzzedDataProvider::FuzzedDataProvider;

  bool has_more() { return remaining_bytes() != 0; }
  bool flag() { return ConsumeBool(); }
  bool rarely() { return any<std::uint8_t>() >= 240; }
  std::uint32_t up_to(std::size_t most) {
    return ConsumeIntegralInRange(0U, static_cast<std::uint32_t>(most));
  }

  template <class T>
  T any() {
    T value{};
    for (std::byte& byte : std::as_writable_bytes(std::span{&value, 1}))
      byte = std::byte{ConsumeIntegral<std::uint8_t>()};
    return value;
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return std::data(choices)[up_to(choices.size() - 1)];
  }

  // Usually returns the valid value `sound`, so that the code after a check is reached too.
  template <class T>
  T mostly(T sound) {
    return rarely() ? any<T>() : sound;
  }

  void garble(MutableBytes bytes) {
    while (!bytes.empty() && rarely()) bytes[up_to(bytes.size() - 1)] = any<std::byte>();
  }
};

inline void expect(bool condition, const char* rule) {
  if (condition) return;
  (void)std::printf("broken: %s\n", rule);  // stderr is closed, to mute the provider.
  (void)std::fflush(stdout);
  std::abort();
}

// The targets.
void packets(Input& input);
void transport(Input& input);
void cm_messages(Input& input);
void commands(Input& input);
void shared_memory(Input& input);

}  // namespace verbena::fuzz

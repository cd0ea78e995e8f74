#pragma once

#include <cstdint>

#include "base/bytes.hpp"

// Ethernet's CRC-32. Each function takes and returns the value of the CRC register, which the
// caller inverts at the start and at the end.
namespace verbena::crc32 {

// The carry-less multiplication to use. A processor that has one of these has the narrower ones
// too.
enum class Width : std::uint8_t { isal_only, bits_256, bits_512 };
extern const Width widest;

[[nodiscard]] std::uint32_t update(std::uint32_t value, Bytes data, Width width = widest);

// Copies `to.size()` bytes, and updates the register with them. The result is that of the bytes
// that were stored, even if another thread changes the source meanwhile.
[[nodiscard]] std::uint32_t copy(std::uint32_t value, MutableBytes to, const std::byte* from,
                                 Width width = widest);

// Whether `copy` passes over so many bytes only once.
bool copies_in_one_pass(std::size_t size, Width width = widest);

// Polynomial arithmetic modulo the CRC's polynomial. As in the register, bit 31 holds the constant
// term.
inline constexpr std::uint32_t polynomial = 0xedb88320;
inline constexpr std::uint32_t one = 1U << 31;

constexpr std::uint32_t times_x(std::uint32_t value) {
  return value >> 1 ^ (value & 1 ? polynomial : 0);
}
constexpr std::uint32_t over_x(std::uint32_t value) {
  return value & one ? (value ^ polynomial) << 1 | 1 : value << 1;
}

constexpr std::uint32_t multiply(std::uint32_t left, std::uint32_t right) {
  std::uint32_t product = 0;
  for (; left != 0; left <<= 1, right = times_x(right)) product ^= left & one ? right : 0;
  return product;
}

// Advances the register over `bytes` zero bytes. A negative count runs the register backwards.
constexpr std::uint32_t wind(std::uint32_t value, int bytes) {
  for (int bit = 0; bit < 8 * bytes; ++bit) value = times_x(value);
  for (int bit = 0; bit > 8 * bytes; --bit) value = over_x(value);
  return value;
}

}  // namespace verbena::crc32

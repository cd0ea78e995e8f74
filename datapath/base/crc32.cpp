#include "base/crc32.hpp"

#include <isa-l/crc.h>

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace verbena::crc32 {
namespace {

std::uint32_t update_with_isal(std::uint32_t value, Bytes data) {
  return ~crc32_gzip_refl(~value, reinterpret_cast<const unsigned char*>(data.data()), data.size());
}

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): standard C++ has no carry-less multiplication.

// ISA-L multiplies 128 bits at a time, or 512 with AVX-512, and never copies. This code is for the
// processors in between, such as Zen 3 and Alder Lake, which can multiply 256 bits.
const bool has_256_bit_multiply_at_most = [] {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq") &&
         !__builtin_cpu_supports("avx512f");
}();

constexpr std::size_t block = sizeof(__m256i);
// Folding four blocks at once hides the latency of a multiplication.
constexpr std::size_t stride = 4 * block;

// Folding multiplies a block by a power of x and adds it to the block `distance` bytes later. That
// leaves the CRC as it was, with the first block gone. Each 64-bit word has its own factor.
template <int distance>
[[gnu::target("avx2,vpclmulqdq")]] __m256i fold(__m256i earlier, __m256i later) {
  constexpr auto for_low = std::int64_t{wind(one, distance + 4)} << 1;
  constexpr auto for_high = std::int64_t{wind(one, distance - 4)} << 1;
  const __m256i factors = _mm256_setr_epi64x(for_low, for_high, for_low, for_high);
  return _mm256_clmulepi64_epi128(earlier, factors, 0x00) ^
         _mm256_clmulepi64_epi128(earlier, factors, 0x11) ^ later;
}

template <bool copies>
[[gnu::target("avx2")]] __m256i take_block(std::byte* to, Bytes from, std::size_t at) {
  const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&from[at]));
  if constexpr (copies) _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + at), bytes);
  return bytes;
}

// Folds the input into its last whole block. ISA-L then finishes that block and the bytes after it.
template <bool copies>
[[gnu::target("avx2,vpclmulqdq")]] std::uint32_t fold_all(std::uint32_t value, std::byte* to,
                                                          Bytes from) {
  __m256i first = take_block<copies>(to, from, 0) ^ _mm256_setr_epi64x(value, 0, 0, 0);
  __m256i second = take_block<copies>(to, from, block);
  __m256i third = take_block<copies>(to, from, 2 * block);
  __m256i fourth = take_block<copies>(to, from, 3 * block);
  std::size_t at = stride;
  for (; at + stride <= from.size(); at += stride) {
    first = fold<stride>(first, take_block<copies>(to, from, at));
    second = fold<stride>(second, take_block<copies>(to, from, at + block));
    third = fold<stride>(third, take_block<copies>(to, from, at + 2 * block));
    fourth = fold<stride>(fourth, take_block<copies>(to, from, at + 3 * block));
  }
  __m256i last = fold<block>(fold<2 * block>(first, third), fold<2 * block>(second, fourth));
  for (; at + block <= from.size(); at += block)
    last = fold<block>(last, take_block<copies>(to, from, at));

  std::array<std::byte, 2 * block> rest;  // NOLINT(*-member-init): each that is read has been set.
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(rest.data()), last);
  const std::size_t tail = from.size() - at;
  if (tail != 0) {
    std::memcpy(&rest[block], &from[at], tail);
    if constexpr (copies) std::memcpy(to + at, &rest[block], tail);
  }
  return update_with_isal(0, Bytes{rest}.first(block + tail));
}

// NOLINTEND(portability-simd-intrinsics)
#endif

}  // namespace

std::uint32_t update(std::uint32_t value, Bytes data) {
#ifdef __x86_64__
  if (copies_in_one_pass(data.size())) return fold_all<false>(value, nullptr, data);
#endif
  return update_with_isal(value, data);
}

std::uint32_t copy(std::uint32_t value, MutableBytes to, const std::byte* from) {
#ifdef __x86_64__
  if (copies_in_one_pass(to.size())) return fold_all<true>(value, to.data(), {from, to.size()});
#endif
  std::memcpy(to.data(), from, to.size());
  return update_with_isal(value, to);
}

bool copies_in_one_pass([[maybe_unused]] std::size_t size) {
#ifdef __x86_64__
  return size >= 2 * stride && has_256_bit_multiply_at_most;
#else
  return false;
#endif
}

}  // namespace verbena::crc32

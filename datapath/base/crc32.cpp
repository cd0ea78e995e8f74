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

// Between these two sizes, ISA-L is as fast as our code.
constexpr std::size_t most_looked_up_size = 32;
constexpr std::size_t least_folded_size = 256;

// Row n holds what each byte adds to the register if n more bytes follow it.
constexpr auto terms = [] {
  std::array<std::array<std::uint32_t, 256>, 8> rows{};
  for (std::uint32_t byte = 0; byte < 256; ++byte)
    for (std::uint32_t term = byte; auto& row : rows) row[byte] = term = wind(term, 1);
  return rows;
}();

// Loads single bytes, since a wider load of headers that have just been written would stall.
template <std::size_t size>
std::uint32_t look_up(std::uint32_t value, const std::byte* data) {
  std::uint32_t sum = 0;
#pragma GCC unroll 8
  for (std::size_t at = 0; at < size; ++at, value >>= 8)
    sum ^= terms[size - 1 - at][(std::to_integer<std::uint32_t>(data[at]) ^ value) & 0xff];
  return sum;
}

// The tables serve multiples of four bytes, as every header is.
std::uint32_t update_unfolded(std::uint32_t value, Bytes data) {
  if (data.size() > most_looked_up_size || data.size() % 4 != 0)
    return update_with_isal(value, data);
  for (; data.size() >= 8; data = data.subspan(8)) value = look_up<8>(value, data.data());
  return data.empty() ? value : look_up<4>(value, data.data());
}

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): standard C++ has no carry-less multiplication.

// Folding multiplies a block by a power of x and adds it to the block `distance` bytes later. That
// leaves the CRC as it was, with the first block gone. Each 64-bit word has its own factor.
template <int distance>
struct Factors {
  static constexpr auto low = std::int64_t{wind(one, distance + 4)} << 1;
  static constexpr auto high = std::int64_t{wind(one, distance - 4)} << 1;
};

// Returns the register after the 16 bytes in `bits`, by folding them into 8.
[[gnu::target("avx2,pclmul")]] std::uint32_t reduce_128(__m128i bits) {
  const __m128i factors = _mm_set_epi64x(std::int64_t{wind(one, 8)} << 1, Factors<8>::low);
  bits = _mm_clmulepi64_si128(bits, factors, 0x00) ^ _mm_srli_si128(bits, 8);
  bits = _mm_clmulepi64_si128(bits & _mm_set_epi64x(0, 0xffffffff), factors, 0x10) ^
         _mm_srli_si128(bits, 4);
  const auto last = static_cast<std::uint64_t>(_mm_cvtsi128_si64(bits));
  constexpr std::array<std::byte, 4> zeros{};
  return look_up<4>(static_cast<std::uint32_t>(last), zeros.data()) ^
         static_cast<std::uint32_t>(last >> 32);
}

// The two widths of a register. They are passed only by reference, so that `fold_all` compiles
// without their instruction sets.
struct Block256 {
  template <int distance>
  [[gnu::target("avx2,vpclmulqdq")]] void fold_into(const Block256& later, Factors<distance> by) {
    const __m256i factors = _mm256_setr_epi64x(by.low, by.high, by.low, by.high);
    bits = _mm256_clmulepi64_epi128(bits, factors, 0x00) ^
           _mm256_clmulepi64_epi128(bits, factors, 0x11) ^ later.bits;
  }
  [[gnu::target("avx2,pclmul")]] std::uint32_t reduce() const {
    const __m128i factors = _mm_set_epi64x(Factors<16>::high, Factors<16>::low);
    const __m128i low = _mm256_castsi256_si128(bits);
    return reduce_128(_mm_clmulepi64_si128(low, factors, 0x00) ^
                      _mm_clmulepi64_si128(low, factors, 0x11) ^ _mm256_extracti128_si256(bits, 1));
  }
  __m256i bits;
};

struct Block512 {
  template <int distance>
  [[gnu::target("avx512f,vpclmulqdq")]] void fold_into(const Block512& later,
                                                       Factors<distance> by) {
    const __m512i factors = _mm512_setr4_epi64(by.low, by.high, by.low, by.high);
    bits = _mm512_clmulepi64_epi128(bits, factors, 0x00) ^
           _mm512_clmulepi64_epi128(bits, factors, 0x11) ^ later.bits;
  }
  [[gnu::target("avx512f,vpclmulqdq,pclmul")]] std::uint32_t reduce() const {
    Block256 low{__builtin_shufflevector(bits, bits, 0, 1, 2, 3)};
    low.fold_into({__builtin_shufflevector(bits, bits, 4, 5, 6, 7)}, Factors<32>{});
    return low.reduce();
  }
  __m512i bits;
};

// Folds the input into its last whole block, and reduces that to the register. Folding four blocks
// at once hides the latency of a multiplication.
template <class Block, bool copies>
std::uint32_t fold_all(std::uint32_t value, std::byte* to, Bytes from) {
  using Bits = decltype(Block::bits);
  constexpr int size = sizeof(Block);
  static_assert(4 * size <= least_folded_size);
  std::size_t at = 0;
  const auto take = [&](Block& block) {
    std::memcpy(&block.bits, &from[at], size);
    if constexpr (copies) std::memcpy(to + at, &block.bits, size);
    at += size;
  };
  const auto fold_next = [&](Block& block, auto factors) {
    Block next{};
    take(next);
    block.fold_into(next, factors);
  };

  Block first{};
  Block second{};
  Block third{};
  Block fourth{};
  take(first), take(second), take(third), take(fourth);
  first.bits ^= Bits{value};
  while (at + 4 * sizeof(Block) <= from.size()) {
    fold_next(first, Factors<4 * size>{});
    fold_next(second, Factors<4 * size>{});
    fold_next(third, Factors<4 * size>{});
    fold_next(fourth, Factors<4 * size>{});
  }
  first.fold_into(third, Factors<2 * size>{});
  second.fold_into(fourth, Factors<2 * size>{});
  first.fold_into(second, Factors<size>{});
  while (at + size <= from.size()) fold_next(first, Factors<size>{});

  value = first.reduce();
  if (at == from.size()) return value;
  if constexpr (copies) std::memcpy(to + at, &from[at], from.size() - at);
  return update_unfolded(value, {copies ? to + at : &from[at], from.size() - at});
}

template <bool copies>
[[gnu::target("avx2,vpclmulqdq,pclmul"), gnu::flatten]] std::uint32_t fold_256(std::uint32_t value,
                                                                               std::byte* to,
                                                                               Bytes from) {
  return fold_all<Block256, copies>(value, to, from);
}

[[gnu::target("avx512f,vpclmulqdq,pclmul"), gnu::flatten]] std::uint32_t copy_512(
    std::uint32_t value, std::byte* to, Bytes from) {
  return fold_all<Block512, true>(value, to, from);
}

// NOLINTEND(portability-simd-intrinsics)
#endif

Width find_widest() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq"))
    return __builtin_cpu_supports("avx512f") ? Width::bits_512 : Width::bits_256;
#endif
  return Width::isal_only;
}

}  // namespace

const Width widest = find_widest();

// ISA-L multiplies 128 bits at a time, or 512 with AVX-512. So without a copy, our code is faster
// only on the processors in between, such as Zen 3 and Alder Lake.
std::uint32_t update(std::uint32_t value, Bytes data, [[maybe_unused]] Width width) {
#ifdef __x86_64__
  if (width == Width::bits_256 && data.size() >= least_folded_size)
    return fold_256<false>(value, nullptr, data);
#endif
  return update_unfolded(value, data);
}

std::uint32_t copy(std::uint32_t value, MutableBytes to, const std::byte* from,
                   [[maybe_unused]] Width width) {
#ifdef __x86_64__
  if (copies_in_one_pass(to.size(), width))
    return (width == Width::bits_512 ? copy_512 : fold_256<true>)(value, to.data(),
                                                                  {from, to.size()});
#endif
  std::memcpy(to.data(), from, to.size());
  return update_unfolded(value, to);
}

bool copies_in_one_pass(std::size_t size, Width width) {
  return size >= least_folded_size && width != Width::isal_only;
}

}  // namespace verbena::crc32

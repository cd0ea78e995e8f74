#include "wire/icrc.hpp"

#include <boost/endian/conversion.hpp>
#include <isa-l/crc.h>

#include <array>
#include <cstring>

#include "wire/packet.hpp"

namespace verbena::wire {
namespace {

using std::uint32_t;

// Stands in for InfiniBand's local route header, as all ones.
constexpr std::size_t lrh_size = 8;
constexpr std::size_t bth_variant_byte = 4;

uint32_t crc32(uint32_t start, Bytes bytes) {
  return crc32_gzip_refl(start, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

uint32_t compute(const Envelope& envelope, Bytes payload) {
  std::array<std::byte, lrh_size + ipv6_size + udp_size + bth_size> masked{};
  std::memset(masked.data(), 0xff, lrh_size);
  build_invariant_envelope(envelope, payload.size(), &masked[lrh_size]);
  const std::size_t bth = lrh_size + envelope.size();
  std::memcpy(&masked[bth], payload.data(), bth_size);
  masked[bth + bth_variant_byte] = std::byte{0xff};

  return crc32(crc32(0, Bytes{masked}.first(bth + bth_size)),
               payload.first(payload.size() - icrc_size).subspan(bth_size));
}

uint32_t difference(const Envelope& envelope, Bytes payload) {
  const auto* stored = reinterpret_cast<const unsigned char*>(payload.last(icrc_size).data());
  return compute(envelope, payload) ^ boost::endian::load_little_u32(stored);
}

// Arithmetic on polynomials modulo CRC-32's. As in the CRC's register, bit 31 is the constant term.
constexpr uint32_t polynomial = 0xedb88320;
constexpr uint32_t one = 1U << 31;

constexpr uint32_t times_x(uint32_t value) { return value >> 1 ^ (value & 1 ? polynomial : 0); }
constexpr uint32_t over_x(uint32_t value) {
  return value & one ? (value ^ polynomial) << 1 | 1 : value << 1;
}

constexpr uint32_t multiply(uint32_t left, uint32_t right) {
  uint32_t product = 0;
  for (; left != 0; left <<= 1, right = times_x(right)) product ^= left & one ? right : 0;
  return product;
}

// What the CRC covers from the IPv4 ID to the end of the envelope.
constexpr std::size_t id_to_payload = ipv4_size - 4 + udp_size;

// Entry n undoes the passage of n words through the CRC's register.
constexpr auto rewind_words = [] {
  std::array<uint32_t, (id_to_payload + max_packet_size) / 4 + 1> table{};
  uint32_t factor = one;
  for (uint32_t& entry : table) {
    entry = factor;
    for (int bit = 0; bit < 32; ++bit) factor = over_x(factor);
  }
  return table;
}();

}  // namespace

bool can_hold_packet(Bytes payload) {
  return payload.size() >= bth_size + icrc_size && payload.size() <= max_packet_size + icrc_size &&
         payload.size() % 4 == 0;
}

void write_icrc(const Envelope& envelope, MutableBytes payload) {
  auto* stored = reinterpret_cast<unsigned char*>(payload.last(icrc_size).data());
  boost::endian::store_little_u32(stored, compute(envelope, payload));
}

bool icrc_matches(const Envelope& envelope, Bytes payload) {
  return can_hold_packet(payload) && difference(envelope, payload) == 0;
}

bool icrc_matches_some_id(const Envelope& envelope, Bytes payload) {
  if (!can_hold_packet(payload)) return false;
  const uint32_t error = difference(envelope, payload);
  if (error == 0 || !envelope.route.source.is_ipv4()) return error == 0;

  // A CRC is linear. So running the error backwards to the word that holds the ID gives the change
  // to that word that would explain it. The change must lie in the ID's half.
  const std::size_t words = (id_to_payload + payload.size() - icrc_size) / 4;
  return multiply(error, rewind_words[words]) >> 16 == 0;
}

void corrupt(const Envelope& envelope, MutableBytes payload) {
  for (std::size_t at = payload.size() - icrc_size; at-- > 0;) {
    payload[at] ^= std::byte{1};
    if (!icrc_matches_some_id(envelope, payload)) return;
    payload[at] ^= std::byte{1};
  }
}

}  // namespace verbena::wire

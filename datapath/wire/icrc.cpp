#include "wire/icrc.hpp"

#include <boost/endian/conversion.hpp>
#include <isa-l/crc.h>

#include <array>
#include <utility>

#include "wire/packet.hpp"

namespace verbena::wire {
namespace {

using std::uint32_t;

// Polynomial arithmetic modulo the CRC-32 polynomial. As in the CRC register, bit 31 holds the
// constant term.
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

// Advances the CRC register over `bytes` zero bytes. A negative count runs the register backwards.
constexpr uint32_t wind(uint32_t value, int bytes) {
  for (int bit = 0; bit < 8 * bytes; ++bit) value = times_x(value);
  for (int bit = 0; bit > 8 * bytes; --bit) value = over_x(value);
  return value;
}

// A CRC is linear: each input byte XORs a term into the register, and that term depends only on the
// byte's value and position. This table holds the term for each value at one position.
using Terms = std::array<uint32_t, 256>;

// Row n holds the terms for a byte of the IP and UDP headers that is followed by n more such bytes.
constexpr auto envelope_terms = [] {
  std::array<Terms, ipv6_size + udp_size> rows{};
  for (uint32_t byte = 0; byte < rows[0].size(); ++byte)
    for (uint32_t term = byte; Terms & row : rows) row[byte] = term = wind(term, 1);
  return rows;
}();

// The ICRC treats byte 4 of the BTH (FECN, BECN and reserved bits) as all ones. To get that effect
// without changing the packet, `masking_terms[value of the byte]` is XORed into the register before
// the BTH is processed.
constexpr int bth_variant_byte = 4;
constexpr auto masking_terms = [] {
  Terms terms{};
  for (uint32_t byte = 0; byte < terms.size(); ++byte)
    terms[byte] = wind(byte ^ 0xff, -bth_variant_byte);
  return terms;
}();

// Returns the CRC register after IP and UDP headers of `size` bytes. The ICRC starts with eight
// bytes of ones in place of InfiniBand's local route header (LRH). The first four of them cancel
// the register's initial value of all ones.
template <std::size_t size>
[[gnu::flatten]] uint32_t register_after(const Envelope& envelope, std::size_t payload_size) {
  std::array<std::byte, ipv6_size + udp_size> masked;  // NOLINT(*-member-init): set just below.
  build_invariant_envelope(envelope, payload_size, masked.data());
  constexpr uint32_t after_lrh = wind(~0U, 4 + size);
  uint32_t sum = after_lrh;
#pragma GCC unroll 48
  for (std::size_t at = 0; at < size; ++at)
    sum ^= envelope_terms[size - 1 - at][std::to_integer<std::size_t>(masked[at])];
  return sum;
}

// Computes the ICRC. The seed and the masking term make it possible to call ISA-L only once, on the
// unmodified packet. A second call would double the cost for a small packet.
uint32_t compute(IcrcSeed seed, Bytes payload) {
  const uint32_t start = static_cast<uint32_t>(seed) ^
                         masking_terms[std::to_integer<std::size_t>(payload[bth_variant_byte])];
  return crc32_gzip_refl(~start, reinterpret_cast<const unsigned char*>(payload.data()),
                         payload.size() - icrc_size);
}

uint32_t difference(IcrcSeed seed, Bytes payload) {
  const auto* stored = reinterpret_cast<const unsigned char*>(payload.last(icrc_size).data());
  return compute(seed, payload) ^ boost::endian::load_little_u32(stored);
}

// The number of bytes from the start of the IPv4 ID field to the end of the UDP header.
constexpr std::size_t id_to_payload = ipv4_size - 4 + udp_size;

// Multiplying by entry n runs the CRC register backwards over n 32-bit words.
constexpr auto rewind_words = [] {
  std::array<uint32_t, (id_to_payload + max_packet_size) / 4 + 1> table{};
  for (uint32_t factor = one; uint32_t & entry : table)
    entry = std::exchange(factor, wind(factor, -4));
  return table;
}();

}  // namespace

bool can_hold_packet(Bytes payload) {
  return payload.size() >= bth_size + icrc_size && payload.size() <= max_packet_size + icrc_size &&
         payload.size() % 4 == 0;
}

IcrcSeed icrc_seed(const Envelope& envelope, std::size_t payload_size) {
  return IcrcSeed{envelope.route.source.is_ipv4()
                      ? register_after<ipv4_size + udp_size>(envelope, payload_size)
                      : register_after<ipv6_size + udp_size>(envelope, payload_size)};
}

void write_icrc(IcrcSeed seed, MutableBytes payload) {
  auto* stored = reinterpret_cast<unsigned char*>(payload.last(icrc_size).data());
  boost::endian::store_little_u32(stored, compute(seed, payload));
}

void write_icrc(const Envelope& envelope, MutableBytes payload) {
  write_icrc(icrc_seed(envelope, payload.size()), payload);
}

bool icrc_matches(IcrcSeed seed, Bytes payload) {
  return can_hold_packet(payload) && difference(seed, payload) == 0;
}

bool icrc_matches(const Envelope& envelope, Bytes payload) {
  return icrc_matches(icrc_seed(envelope, payload.size()), payload);
}

std::optional<std::uint16_t> implied_ipv4_id(const Envelope& envelope, Bytes payload) {
  if (!can_hold_packet(payload)) return std::nullopt;
  const uint32_t error = difference(icrc_seed(envelope, payload.size()), payload);
  if (error == 0) return envelope.ipv4_id;
  if (!envelope.route.source.is_ipv4()) return std::nullopt;

  // `error` is the XOR of the computed and the received ICRC. Running it backwards to the header
  // word that holds the ID gives the change to that word that would explain the mismatch. The
  // packet is valid only if that change lies entirely within the ID's 16 bits.
  const std::size_t words = (id_to_payload + payload.size() - icrc_size) / 4;
  const uint32_t change = multiply(error, rewind_words[words]);
  if (change >> 16 != 0) return std::nullopt;
  return envelope.ipv4_id ^ boost::endian::endian_reverse(static_cast<std::uint16_t>(change));
}

void corrupt(MutableBytes payload, std::uint32_t choice) {
  const std::size_t nth = choice / 8 % (payload.size() - 1);
  payload[nth < bth_variant_byte ? nth : nth + 1] ^= std::byte{1} << choice % 8;
}

}  // namespace verbena::wire

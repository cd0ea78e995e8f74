#include "wire/icrc.hpp"

#include <boost/endian/conversion.hpp>

#include <array>
#include <cstring>
#include <utility>

#include "base/crc32.hpp"
#include "wire/packet.hpp"

namespace verbena::wire {
namespace {

using crc32::multiply, crc32::one, crc32::wind, std::uint32_t;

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

// Returns the CRC register after `start`, which begins with the BTH. The seed and the masking term
// let one call cover the unmodified packet. A second call would double the cost for a small packet.
uint32_t register_after(IcrcSeed seed, Bytes start) {
  const uint32_t masking = masking_terms[std::to_integer<std::size_t>(start[bth_variant_byte])];
  return crc32::update(static_cast<uint32_t>(seed) ^ masking, start);
}

// How often the ICRC covers the packet. The specification says once, but Linux's rxe takes the
// headers of a FLUSH for its payload too, and drops a FLUSH whose ICRC does not. We know of no
// other device with that operation, so we send an RC FLUSH as rxe does, and accept both kinds.
enum class Coverage : std::uint8_t { once = 1, twice = 2 };

Coverage usual_coverage(Bytes payload) {
  const bool is_flush = static_cast<Opcode>(payload[0]) == Opcode::rc_flush &&
                        payload.size() == packet_size(Opcode::rc_flush, 0) + icrc_size;
  return is_flush ? Coverage::twice : Coverage::once;
}

uint32_t compute(IcrcSeed seed, Bytes payload, Coverage coverage) {
  const Bytes packet = payload.first(payload.size() - icrc_size);
  const uint32_t value = register_after(seed, packet);
  return ~(coverage == Coverage::once ? value : crc32::update(value, packet));
}

void store(uint32_t icrc, MutableBytes payload) {
  auto* stored = reinterpret_cast<unsigned char*>(payload.last(icrc_size).data());
  boost::endian::store_little_u32(stored, icrc);
}

uint32_t difference(IcrcSeed seed, Bytes payload, Coverage coverage) {
  const auto* stored = reinterpret_cast<const unsigned char*>(payload.last(icrc_size).data());
  return compute(seed, payload, coverage) ^ boost::endian::load_little_u32(stored);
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

std::optional<std::uint16_t> implied_id(const Envelope& envelope, Bytes payload,
                                        Coverage coverage) {
  const uint32_t error = difference(icrc_seed(envelope, payload.size()), payload, coverage);
  if (error == 0) return envelope.ipv4_id;
  if (!envelope.route.source.is_ipv4()) return std::nullopt;

  // `error` is the XOR of the computed and the received ICRC. Running it backwards to the header
  // word that holds the ID gives the change to that word that would explain the mismatch. The
  // packet is valid only if that change lies entirely within the ID's 16 bits.
  const std::size_t covered = static_cast<std::size_t>(coverage) * (payload.size() - icrc_size);
  const std::size_t words = (id_to_payload + covered) / 4;
  const uint32_t change = multiply(error, rewind_words[words]);
  if (change >> 16 != 0) return std::nullopt;
  return envelope.ipv4_id ^ boost::endian::endian_reverse(static_cast<std::uint16_t>(change));
}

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

IcrcSeed with_ipv4_id(IcrcSeed seed, std::uint16_t id) {
  return IcrcSeed{static_cast<uint32_t>(seed) ^ envelope_terms[id_to_payload - 1][id >> 8] ^
                  envelope_terms[id_to_payload - 2][id & 0xff]};
}

void write_icrc(const Envelope& envelope, MutableBytes payload) {
  store(compute(icrc_seed(envelope, payload.size()), payload, usual_coverage(payload)), payload);
}

void PendingIcrc::copy_data(MutableBytes to, const std::byte* from) {
  if (!crc32::copies_in_one_pass(to.size())) {
    std::memcpy(to.data(), from, to.size());
    return;
  }
  const Bytes headers{payload_.data(), to.data()};
  const Bytes padding =
      payload_.subspan(headers.size() + to.size(), pad_count(static_cast<uint32_t>(to.size())));
  uint32_t value = crc32::copy(register_after(seed_, headers), to, from);
  if (!padding.empty()) value = crc32::update(value, padding);
  store(~value, payload_);
  is_written_ = true;
}

void PendingIcrc::write() {
  if (!std::exchange(is_written_, true))
    store(compute(seed_, payload_, usual_coverage(payload_)), payload_);
}

bool icrc_matches(IcrcSeed seed, Bytes payload) {
  if (!can_hold_packet(payload)) return false;
  const Coverage usual = usual_coverage(payload);
  return difference(seed, payload, usual) == 0 ||
         (usual != Coverage::once && difference(seed, payload, Coverage::once) == 0);
}

bool icrc_matches(const Envelope& envelope, Bytes payload) {
  return icrc_matches(icrc_seed(envelope, payload.size()), payload);
}

std::optional<std::uint16_t> implied_ipv4_id(const Envelope& envelope, Bytes payload) {
  if (!can_hold_packet(payload)) return std::nullopt;
  const Coverage usual = usual_coverage(payload);
  const auto id = implied_id(envelope, payload, usual);
  return id || usual == Coverage::once ? id : implied_id(envelope, payload, Coverage::once);
}

void corrupt(MutableBytes payload, std::uint32_t choice) {
  const std::size_t nth = choice / 8 % (payload.size() - 1);
  payload[nth < bth_variant_byte ? nth : nth + 1] ^= std::byte{1} << choice % 8;
}

}  // namespace verbena::wire

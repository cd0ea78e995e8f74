#include "wire/packet.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "wire/cursor.hpp"

namespace verbena::wire {
namespace {

using std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;

// Byte 1 of the BTH.
constexpr unsigned solicited_bit = 0x80;
constexpr unsigned migrated_bit = 0x40;
constexpr unsigned pad_shift = 4;
constexpr unsigned version_mask = 0x0f;
// In the BTH word that holds the destination QP number.
constexpr uint32_t becn_bit = 1U << 30;
// In the BTH word that holds the PSN.
constexpr uint32_t ack_request_bit = 1U << 31;
// In the FETH.
constexpr unsigned placement_mask = 0x0f;
constexpr unsigned level_shift = 4;
// In the AETH, which holds the syndrome and the MSN.
constexpr unsigned kind_shift = 29;
constexpr unsigned value_shift = 24;
constexpr uint32_t msn_mask = (1U << 24) - 1;

// A compiler barrier. It keeps the compiler from loading a field from the buffer a second time,
// because a peer that shares the buffer may have changed the field after it was checked.
void finish_reading() { std::atomic_signal_fence(std::memory_order_seq_cst); }

void read_extensions(Reader& in, OpcodeInfo layout, Packet& packet) {
  if (layout.has(part::xrceth)) packet.srq = Srqn{in.get<uint32_t>() & max_qpn};
  if (layout.has(part::deth)) {
    const Qkey qkey{in.get<uint32_t>()};
    const auto word = in.get<uint32_t>();
    packet.deth = {qkey, Qpn{word & max_qpn}, {static_cast<std::uint8_t>(word >> 24)}};
  }
  if (layout.has(part::feth)) {
    const auto word = in.get<uint32_t>();
    packet.feth = {static_cast<uint8_t>(word & placement_mask),
                   static_cast<Feth::Level>(word >> level_shift & 3)};
  }
  if (layout.has(part::reth))
    packet.reth = {in.get<uint64_t>(), Key{in.get<uint32_t>()}, in.get<uint32_t>()};
  if (layout.has(part::atomic_eth))
    packet.atomic = {in.get<uint64_t>(), Key{in.get<uint32_t>()}, in.get<uint64_t>(),
                     in.get<uint64_t>()};
  if (layout.has(part::aeth)) {
    const auto word = in.get<uint32_t>();
    packet.aeth = {{static_cast<AckKind>(word >> kind_shift),
                    static_cast<uint8_t>(word >> value_shift & 0x1f)},
                   word & msn_mask};
  }
  if (layout.has(part::atomic_ack_eth)) packet.original = in.get<uint64_t>();
  if (layout.has(part::immdt)) packet.immediate = in.get_raw<Immediate>();
  if (layout.has(part::ieth)) packet.invalidate = Key{in.get<uint32_t>()};
}

void write_extensions(Writer& out, OpcodeInfo layout, const Headers& headers) {
  if (layout.has(part::xrceth)) out.put(static_cast<uint32_t>(headers.srq));
  if (layout.has(part::deth)) {
    out.put(static_cast<uint32_t>(headers.deth.qkey));
    out.put(uint32_t{headers.deth.addressing.bits} << 24 |
            static_cast<uint32_t>(headers.deth.source));
  }
  if (layout.has(part::feth))
    out.put((static_cast<uint32_t>(headers.feth.level) & 3) << level_shift |
            (headers.feth.placement & placement_mask));
  if (layout.has(part::reth)) {
    out.put(headers.reth.address);
    out.put(static_cast<uint32_t>(headers.reth.rkey));
    out.put(headers.reth.length);
  }
  if (layout.has(part::atomic_eth)) {
    out.put(headers.atomic.address);
    out.put(static_cast<uint32_t>(headers.atomic.rkey));
    out.put(headers.atomic.swap_or_add);
    out.put(headers.atomic.compare);
  }
  if (layout.has(part::aeth)) {
    const auto [kind, value] = headers.aeth.syndrome;
    out.put(static_cast<uint32_t>(kind) << kind_shift | uint32_t{value} << value_shift |
            (headers.aeth.msn & msn_mask));
  }
  if (layout.has(part::atomic_ack_eth)) out.put(headers.original);
  if (layout.has(part::immdt)) out.put_raw(std::as_bytes(std::span{&headers.immediate, 1}));
  if (layout.has(part::ieth)) out.put(static_cast<uint32_t>(headers.invalidate));
  if (layout.has(part::cnp_reserved)) out.put_raw(std::array<std::byte, 16>{});
}

// Calls `use(layout)` if the packet has extension headers. For the most common packets, ACK and
// WRITE, it passes a constant layout, so that the compiler can drop the tests for other headers.
template <class Use>
[[gnu::always_inline]] inline void with_extensions(OpcodeInfo layout, Use use) {
  constexpr OpcodeInfo ack = info(Opcode::rc_acknowledge);
  constexpr OpcodeInfo write = info(Opcode::rc_write_only);
  if (layout.header_size == bth_size) return;
  if (layout.parts == ack.parts) return use(ack);
  if (layout.parts == write.parts) return use(write);
  use(layout);
}

// Rejects reserved syndromes, so that later code never sees an out-of-range enum value.
bool has_valid_syndrome(const Packet& packet) {
  const auto [kind, value] = packet.aeth.syndrome;
  if (kind == AckKind::ack) return true;
  if (packet.info.operation != Operation::acknowledge) return false;
  return kind == AckKind::rnr_nak ||
         (kind == AckKind::nak && NakCode{value} <= NakCode::remote_operational_error);
}

}  // namespace

[[gnu::flatten]] bool parse(Bytes bytes, Packet& packet) {
  if (bytes.size() < bth_size || bytes.size() % 4 != 0) return false;
  Reader in{bytes.data()};
  Bth& bth = packet.bth;
  bth.opcode = Opcode{in.get<uint8_t>()};
  const unsigned flags = in.get<uint8_t>();
  bth.solicited = (flags & solicited_bit) != 0;
  bth.migrated = (flags & migrated_bit) != 0;
  bth.pkey = in.get<uint16_t>();
  bth.destination = Qpn{in.get<uint32_t>() & max_qpn};
  const auto sequence = in.get<uint32_t>();
  bth.ack_request = (sequence & ack_request_bit) != 0;
  bth.psn = Psn{sequence};
  finish_reading();

  packet.info = info(bth.opcode);
  const std::size_t pad = flags >> pad_shift & 3;
  if (packet.info.operation == Operation::none || (flags & version_mask) != 0) return false;
  if (bytes.size() < packet.info.header_size + pad) return false;
  const Bytes padded = bytes.subspan(packet.info.header_size);
  if (padded.size() > (packet.info.has(part::payload) ? max_mtu : 0)) return false;
  if (pad != 0 && !packet.info.is_last()) return false;
  packet.payload = padded.first(padded.size() - pad);

  with_extensions(packet.info, [&](OpcodeInfo layout) { read_extensions(in, layout, packet); });
  finish_reading();
  return !packet.info.has(part::aeth) || has_valid_syndrome(packet);
}

[[gnu::flatten]] MutableBytes build(const Headers& headers, uint32_t payload_size,
                                    std::byte* buffer) {
  const Bth& bth = headers.bth;
  const uint32_t pad = pad_count(payload_size);
  Writer out{buffer};
  out.put(static_cast<uint8_t>(bth.opcode));
  out.put(static_cast<uint8_t>((bth.solicited ? solicited_bit : 0) |
                               (bth.migrated ? migrated_bit : 0) | pad << pad_shift));
  out.put(bth.pkey);
  out.put(static_cast<uint32_t>(bth.destination) | (bth.opcode == Opcode::cnp ? becn_bit : 0));
  out.put(bth.psn.value() | (bth.ack_request ? ack_request_bit : 0));
  with_extensions(info(bth.opcode),
                  [&](OpcodeInfo layout) { write_extensions(out, layout, headers); });

  // Zeroes the padding by clearing the whole last word. The payload will overwrite the rest of it.
  if (pad != 0) std::memset(out.position() + payload_size + pad - 4, 0, 4);
  return {out.position(), payload_size};
}

std::string_view name_of(Operation operation) {
  using enum Operation;
  switch (operation) {
    case send: return "SEND";
    case write: return "RDMA WRITE";
    case read: return "RDMA READ";
    case compare_swap: return "compare and swap";
    case fetch_add: return "fetch and add";
    case flush: return "FLUSH";
    case atomic_write: return "atomic write";
    case read_response: return "READ response";
    case atomic_acknowledge: return "atomic ACK";
    default: return "request";
  }
}

std::string_view name_of(Syndrome syndrome) {
  if (syndrome.kind == AckKind::ack) return "ACK";
  return syndrome.kind == AckKind::rnr_nak ? "RNR NAK" : "NAK";
}

}  // namespace verbena::wire

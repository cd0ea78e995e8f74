#pragma once

#include <array>
#include <cstdint>

namespace verbena::wire {

// The transport service, which is encoded in the top three bits of an opcode.
enum class Service : std::uint8_t { rc = 0x00, uc = 0x20, ud = 0x60, xrc = 0xa0 };

constexpr bool is_reliable(Service service) {
  return service == Service::rc || service == Service::xrc;
}

// Only RC's opcodes are listed. The other services use the same low five bits; see `in_service`.
enum class Opcode : std::uint8_t {
  rc_send_first = 0x00,
  rc_send_middle = 0x01,
  rc_send_last = 0x02,
  rc_send_last_with_immediate = 0x03,
  rc_send_only = 0x04,
  rc_send_only_with_immediate = 0x05,
  rc_write_first = 0x06,
  rc_write_middle = 0x07,
  rc_write_last = 0x08,
  rc_write_last_with_immediate = 0x09,
  rc_write_only = 0x0a,
  rc_write_only_with_immediate = 0x0b,
  rc_read_request = 0x0c,
  rc_read_response_first = 0x0d,
  rc_read_response_middle = 0x0e,
  rc_read_response_last = 0x0f,
  rc_read_response_only = 0x10,
  rc_acknowledge = 0x11,
  rc_atomic_acknowledge = 0x12,
  rc_compare_swap = 0x13,
  rc_fetch_add = 0x14,
  rc_send_last_with_invalidate = 0x16,
  rc_send_only_with_invalidate = 0x17,
  rc_flush = 0x1c,
  rc_atomic_write = 0x1d,
  cnp = 0x81,  // Congestion notification. It belongs to no service.
};

constexpr Opcode in_service(Service service, Opcode rc_opcode) {
  return static_cast<Opcode>(static_cast<unsigned>(service) | static_cast<unsigned>(rc_opcode));
}

constexpr Service service_of(Opcode opcode) {
  return static_cast<Service>(static_cast<unsigned>(opcode) & 0xe0U);
}

// Requests come first, then responses.
enum class Operation : std::uint8_t {
  none,
  send,
  write,
  read,
  compare_swap,
  fetch_add,
  flush,
  atomic_write,
  read_response,
  acknowledge,
  atomic_acknowledge,
  congestion_notification,
};

constexpr bool is_atomic(Operation operation) {
  return operation == Operation::compare_swap || operation == Operation::fetch_add;
}

// Whether the request needs a response of its own. Other requests can share one coalesced ACK.
constexpr bool needs_reply(Operation operation) {
  return operation >= Operation::read && operation <= Operation::atomic_write;
}

// What the last packet of a SEND or WRITE carries besides its data.
enum class Extra : std::uint8_t { none, immediate, invalidate };

// A packet's place in its message. `only` is both first and last.
enum class Position : std::uint8_t { middle = 0, first = 1, last = 2, only = 3 };

constexpr Position position_of(bool first, bool last) {
  return static_cast<Position>((first ? 1 : 0) | (last ? 2 : 0));
}

// Flags for the extension headers and the payload that can follow the BTH, in wire order.
namespace part {
inline constexpr unsigned xrceth = 1U << 0;
inline constexpr unsigned deth = 1U << 1;
inline constexpr unsigned feth = 1U << 2;
inline constexpr unsigned reth = 1U << 3;
inline constexpr unsigned atomic_eth = 1U << 4;
inline constexpr unsigned aeth = 1U << 5;
inline constexpr unsigned atomic_ack_eth = 1U << 6;
inline constexpr unsigned immdt = 1U << 7;
inline constexpr unsigned ieth = 1U << 8;
inline constexpr unsigned payload = 1U << 9;
inline constexpr unsigned cnp_reserved = 1U << 10;
}  // namespace part

inline constexpr std::uint32_t bth_size = 12;

// What an opcode implies: its operation, its position in the message, and the headers that it has.
struct OpcodeInfo {
  constexpr OpcodeInfo() = default;
  constexpr OpcodeInfo(Operation what, Position where, unsigned with)
      : operation{what},
        position{where},
        parts{static_cast<std::uint16_t>(with)},
        header_size{static_cast<std::uint16_t>(
            bth_size + size_of(part::xrceth, 4) + size_of(part::deth, 8) + size_of(part::feth, 4) +
            size_of(part::reth, 16) + size_of(part::atomic_eth, 28) + size_of(part::aeth, 4) +
            size_of(part::atomic_ack_eth, 8) + size_of(part::immdt, 4) + size_of(part::ieth, 4) +
            size_of(part::cnp_reserved, 16))} {}

  constexpr bool has(unsigned part) const { return (parts & part) != 0; }
  constexpr bool is_first() const { return (static_cast<unsigned>(position) & 1U) != 0; }
  constexpr bool is_last() const { return (static_cast<unsigned>(position) & 2U) != 0; }
  constexpr bool is_request() const { return operation < Operation::read_response; }
  constexpr Extra extra() const {
    if (has(part::immdt)) return Extra::immediate;
    return has(part::ieth) ? Extra::invalidate : Extra::none;
  }

  Operation operation = Operation::none;  // `none` marks an opcode that we do not know.
  Position position = Position::only;
  std::uint16_t parts = 0;
  std::uint16_t header_size = 0;

 private:
  constexpr unsigned size_of(unsigned part, unsigned size) const { return has(part) ? size : 0; }
};

namespace detail {

inline constexpr auto opcode_table = [] {
  using enum Opcode;
  using enum Operation;
  using enum Position;
  using namespace part;
  std::array<OpcodeInfo, 256> table{};
  const auto row = [&](Opcode opcode, Operation operation, Position position, unsigned parts) {
    const auto add = [&](Service service, unsigned more) {
      table[static_cast<std::uint8_t>(in_service(service, opcode))] = {operation, position,
                                                                       parts | more};
    };
    add(Service::rc, 0);
    add(Service::xrc, operation < read_response ? xrceth : 0);
    if (opcode <= rc_write_only_with_immediate) add(Service::uc, 0);
    if (opcode == rc_send_only || opcode == rc_send_only_with_immediate) add(Service::ud, deth);
  };
  // clang-format off
  row(rc_send_first,                send,               first,  payload);
  row(rc_send_middle,               send,               middle, payload);
  row(rc_send_last,                 send,               last,   payload);
  row(rc_send_last_with_immediate,  send,               last,   immdt | payload);
  row(rc_send_only,                 send,               only,   payload);
  row(rc_send_only_with_immediate,  send,               only,   immdt | payload);
  row(rc_write_first,               write,              first,  reth | payload);
  row(rc_write_middle,              write,              middle, payload);
  row(rc_write_last,                write,              last,   payload);
  row(rc_write_last_with_immediate, write,              last,   immdt | payload);
  row(rc_write_only,                write,              only,   reth | payload);
  row(rc_write_only_with_immediate, write,              only,   reth | immdt | payload);
  row(rc_read_request,              read,               only,   reth);
  row(rc_read_response_first,       read_response,      first,  aeth | payload);
  row(rc_read_response_middle,      read_response,      middle, payload);
  row(rc_read_response_last,        read_response,      last,   aeth | payload);
  row(rc_read_response_only,        read_response,      only,   aeth | payload);
  row(rc_acknowledge,               acknowledge,        only,   aeth);
  row(rc_atomic_acknowledge,        atomic_acknowledge, only,   aeth | atomic_ack_eth);
  row(rc_compare_swap,              compare_swap,       only,   atomic_eth);
  row(rc_fetch_add,                 fetch_add,          only,   atomic_eth);
  row(rc_send_last_with_invalidate, send,               last,   ieth | payload);
  row(rc_send_only_with_invalidate, send,               only,   ieth | payload);
  row(rc_flush,                     flush,              only,   feth | reth);
  row(rc_atomic_write,              atomic_write,       only,   reth | payload);
  // clang-format on
  table[static_cast<std::uint8_t>(cnp)] = {congestion_notification, only, cnp_reserved};
  return table;
}();

constexpr unsigned reverse_index(Operation operation, Position position, Extra extra) {
  return static_cast<unsigned>(operation) << 4 | static_cast<unsigned>(position) << 2 |
         static_cast<unsigned>(extra);
}

inline constexpr auto reverse_opcode_table = [] {
  std::array<Opcode, 256> table{};
  for (unsigned code = 0; code < static_cast<unsigned>(Service::uc); ++code) {
    const OpcodeInfo& row = opcode_table[code];
    table[reverse_index(row.operation, row.position, row.extra())] = static_cast<Opcode>(code);
  }
  return table;
}();

}  // namespace detail

constexpr const OpcodeInfo& info(Opcode opcode) {
  return detail::opcode_table[static_cast<std::uint8_t>(opcode)];
}

constexpr Opcode opcode_for(Service service, Operation operation,
                            Position position = Position::only, Extra extra = Extra::none) {
  return in_service(
      service, detail::reverse_opcode_table[detail::reverse_index(operation, position, extra)]);
}

}  // namespace verbena::wire

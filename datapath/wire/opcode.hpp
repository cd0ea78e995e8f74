#pragma once

#include <array>
#include <cstdint>

namespace verbena::wire {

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
};

// Requests come first, then responses.
enum class Operation : std::uint8_t {
  none,
  send,
  write,
  read,
  compare_swap,
  fetch_add,
  read_response,
  acknowledge,
  atomic_acknowledge,
};

constexpr bool is_atomic(Operation operation) {
  return operation == Operation::compare_swap || operation == Operation::fetch_add;
}

// Such a request is answered with data, where others only need an ACK.
constexpr bool is_read_or_atomic(Operation operation) {
  return operation == Operation::read || is_atomic(operation);
}

// A packet's place in its message. `only` is both first and last.
enum class Position : std::uint8_t { middle = 0, first = 1, last = 2, only = 3 };

constexpr Position position_of(bool first, bool last) {
  return static_cast<Position>((first ? 1 : 0) | (last ? 2 : 0));
}

// What follows the BTH, in this order.
namespace part {
inline constexpr unsigned reth = 1U << 0;
inline constexpr unsigned atomic_eth = 1U << 1;
inline constexpr unsigned aeth = 1U << 2;
inline constexpr unsigned atomic_ack_eth = 1U << 3;
inline constexpr unsigned immdt = 1U << 4;
inline constexpr unsigned payload = 1U << 5;
}  // namespace part

inline constexpr std::uint32_t bth_size = 12;

struct OpcodeInfo {
  constexpr OpcodeInfo() = default;
  constexpr OpcodeInfo(Operation what, Position where, unsigned with)
      : operation{what},
        position{where},
        parts{static_cast<std::uint8_t>(with)},
        header_size{static_cast<std::uint8_t>(
            bth_size + (has(part::reth) ? 16 : 0) + (has(part::atomic_eth) ? 28 : 0) +
            (has(part::aeth) ? 4 : 0) + (has(part::atomic_ack_eth) ? 8 : 0) +
            (has(part::immdt) ? 4 : 0))} {}

  constexpr bool has(unsigned part) const { return (parts & part) != 0; }
  constexpr bool is_first() const { return (static_cast<unsigned>(position) & 1U) != 0; }
  constexpr bool is_last() const { return (static_cast<unsigned>(position) & 2U) != 0; }
  constexpr bool is_request() const { return operation < Operation::read_response; }

  Operation operation = Operation::none;  // `none` marks an opcode that we do not know.
  Position position = Position::only;
  std::uint8_t parts = 0;
  std::uint8_t header_size = 0;
};

namespace detail {

inline constexpr auto opcode_table = [] {
  using enum Opcode;
  using enum Operation;
  using enum Position;
  using namespace part;
  std::array<OpcodeInfo, 256> table{};
  const auto row = [&](Opcode opcode, Operation operation, Position position, unsigned parts) {
    table[static_cast<std::uint8_t>(opcode)] = {operation, position, parts};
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
  // clang-format on
  return table;
}();

constexpr unsigned reverse_index(Operation operation, Position position, bool immediate) {
  return static_cast<unsigned>(operation) << 3 | static_cast<unsigned>(position) << 1 |
         (immediate ? 1 : 0);
}

inline constexpr auto reverse_opcode_table = [] {
  std::array<Opcode, 128> table{};
  for (unsigned code = 0; code < opcode_table.size(); ++code) {
    const OpcodeInfo& row = opcode_table[code];
    table[reverse_index(row.operation, row.position, row.has(part::immdt))] =
        static_cast<Opcode>(code);
  }
  return table;
}();

}  // namespace detail

constexpr const OpcodeInfo& info(Opcode opcode) {
  return detail::opcode_table[static_cast<std::uint8_t>(opcode)];
}

constexpr Opcode opcode_for(Operation operation, Position position, bool immediate) {
  return detail::reverse_opcode_table[detail::reverse_index(operation, position, immediate)];
}

}  // namespace verbena::wire

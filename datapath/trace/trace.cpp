#include "trace/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace verbena {

void Trace::begin(wire::Qpn qpn, wire::Psn psn, std::string_view task, std::string_view subject) {
  const auto number = static_cast<std::uint32_t>(qpn);
  const std::uint32_t sequence = psn.value();
  line_.size = 0;
  append("QP {:#x} PSN {:#08x} {} {}", fmt::make_format_args(number, sequence, task, subject));
  is_in_pass_ = true;
  has_state_ = false;
}

void Trace::begin(wire::Qpn qpn, std::string_view task, const wire::Packet& packet) {
  constexpr std::array positions{" middle", " first", " last", ""};
  const wire::Operation operation = packet.info.operation;
  const bool is_acknowledge = operation == wire::Operation::acknowledge;
  begin(qpn, packet.bth.psn, task,
        is_acknowledge ? name_of(packet.aeth.syndrome) : name_of(operation));
  append(positions[static_cast<std::size_t>(packet.info.position)]);
}

void Trace::add_state(std::string_view name) {
  const std::string_view separator = std::exchange(has_state_, true) ? " >" : ":";
  append("{} {}", fmt::make_format_args(separator, name));
}

// A requester whose link is full makes the same pass at every poll, so repeats are left out.
void Trace::end() {
  is_in_pass_ = false;
  if (line_.text() != last_pass_.text()) settings_.write(line_.text());
  last_pass_ = line_;
}

void Trace::add_note(std::optional<wire::Qpn> qpn, fmt::string_view format,
                     fmt::format_args arguments) {
  if (is_in_pass_) {
    append(" [");
    append(format, arguments);
    append("]");
    return;
  }
  const auto number = static_cast<std::uint32_t>(qpn.value_or(wire::Qpn{}));
  has_followed_a_qp_ = has_followed_a_qp_ || qpn;
  line_.size = last_pass_.size = 0;
  append(qpn ? "QP {:#x} " : "lane ", fmt::make_format_args(number));
  append(format, arguments);
  settings_.write(line_.text());
}

// A line that is too long is cut off.
void Trace::append(fmt::string_view format, fmt::format_args arguments) {
  const std::size_t room = line_.letters.size() - line_.size;
  const auto result = fmt::vformat_to_n(line_.letters.data() + line_.size, room, format, arguments);
  line_.size += std::min(room, result.size);
}

}  // namespace verbena

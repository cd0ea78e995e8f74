#pragma once

#include <fmt/core.h>

#include <array>
#include <optional>
#include <string_view>

#include "wire/packet.hpp"

namespace verbena {

// Builds the lines of --trace for one lane, under that lane's lock. A line is either one pass
// through a task's states, or one event outside any pass. It allocates nothing, and so cannot fail.
class Trace {
 public:
  struct Settings {
    void (*write)(std::string_view line) = nullptr;
    std::optional<wire::Qpn> only;  // Empty for all QPs.
  };

  explicit Trace(const Settings& settings) : settings_{settings} {}

  bool follows(wire::Qpn qpn) const { return !settings_.only || settings_.only == qpn; }

  // None of these may be inlined, or the tasks' flattened functions would take in all of fmt.

  // Each starts the line of a pass. `subject` is the packet or request that the task is handling.
  [[gnu::cold, gnu::noinline]] void begin(wire::Qpn qpn, wire::Psn psn, std::string_view task,
                                          std::string_view subject);
  [[gnu::cold, gnu::noinline]] void begin(wire::Qpn qpn, std::string_view task,
                                          const wire::Packet& packet);
  [[gnu::cold, gnu::noinline]] void add_state(std::string_view name);
  [[gnu::cold, gnu::noinline]] void end();

  // During a pass, the text is added to the current state. Otherwise it gets a line of its own.
  template <class... Args>
  void note(wire::Qpn qpn, fmt::format_string<Args...> format, Args&&... arguments) {
    add_note(qpn, format, fmt::make_format_args(arguments...));
  }
  // As `note`, for a reference that the lane holds for all of its QPs. It is left out until the
  // lane has had a QP that is being followed.
  template <class... Args>
  void note_for_lane(fmt::format_string<Args...> format, Args&&... arguments) {
    if (!settings_.only || has_followed_a_qp_)
      add_note(std::nullopt, format, fmt::make_format_args(arguments...));
  }

 private:
  struct Line {
    std::string_view text() const { return {letters.data(), size}; }

    std::array<char, 512> letters{};
    std::size_t size = 0;
  };

  [[gnu::cold, gnu::noinline]] void add_note(std::optional<wire::Qpn> qpn, fmt::string_view format,
                                             fmt::format_args arguments);
  [[gnu::noinline]] void append(fmt::string_view format, fmt::format_args arguments = {});

  const Settings settings_;
  Line line_;
  Line last_pass_;
  bool is_in_pass_ = false;
  bool has_state_ = false;  // The pass has entered its first.
  bool has_followed_a_qp_ = false;
};

}  // namespace verbena

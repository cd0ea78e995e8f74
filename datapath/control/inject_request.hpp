#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "wire/headers.hpp"

namespace verbena {

// What `verbena inject` asks of a process.
struct InjectRequest {
  enum class Kind : std::uint8_t { qp_fatal, cq_error, port_down, port_up, device_fatal };
  static constexpr std::array<std::string_view, 5> names{"qp-fatal", "cq-error", "port-down",
                                                         "port-up", "device-fatal"};

  // As a control request.
  static InjectRequest parse(const std::string& request);
  std::string to_string() const;

  Kind kind{};
  std::optional<wire::Qpn> qp;  // If set, it strikes only this QP, or its CQs.
};

}  // namespace verbena

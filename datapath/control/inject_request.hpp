#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "wire/headers.hpp"

namespace verbena {

// A request from `verbena inject` to a running process.
struct InjectRequest {
  enum class Kind : std::uint8_t { qp_fatal, cq_error, port_down, port_up, device_fatal };
  static constexpr std::array<std::string_view, 5> names{"qp-fatal", "cq-error", "port-down",
                                                         "port-up", "device-fatal"};

  // These convert from and to the text that is sent through Control.
  static InjectRequest parse(const std::string& request);
  std::string to_string() const;

  Kind kind{};
  std::optional<wire::Qpn> qp;  // If set, only this QP, or its CQs, are made to fail.
};

}  // namespace verbena

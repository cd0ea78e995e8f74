#pragma once

#include <infiniband/verbs.h>

#include "wire/opcode.hpp"

namespace verbena {

constexpr wire::Service service_of(ibv_qp_type type) {
  if (type == IBV_QPT_RC) return wire::Service::rc;
  if (type == IBV_QPT_UC) return wire::Service::uc;
  return type == IBV_QPT_UD ? wire::Service::ud : wire::Service::xrc;
}

// A bit mask of transport services, which says to which of them a row of a table applies.
using Services = unsigned;

constexpr Services set_of(wire::Service service) {
  return 1U << (static_cast<unsigned>(service) >> 5);
}

constexpr bool includes(Services set, wire::Service service) {
  return (set & set_of(service)) != 0;
}

namespace services {
inline constexpr Services rc = set_of(wire::Service::rc);
inline constexpr Services uc = set_of(wire::Service::uc);
inline constexpr Services ud = set_of(wire::Service::ud);
inline constexpr Services xrc = set_of(wire::Service::xrc);
inline constexpr Services reliable = rc | xrc;
inline constexpr Services unreliable = uc | ud;
inline constexpr Services connected = reliable | uc;
inline constexpr Services all = reliable | unreliable;
}  // namespace services

}  // namespace verbena

#pragma once

#include <infiniband/verbs.h>

#include <string>
#include <string_view>

#include "trace/trace.hpp"
#include "wire/headers.hpp"

namespace verbena {

// The printable names that log messages and reports use.

std::string_view name_of(ibv_qp_state state);
std::string_view name_of(ibv_qp_type type);
// Returns, for example, "QP 0x2a0011".
std::string name_of(wire::Qpn qpn);
// Both list the flags that are set, for example "IBV_QP_AV | IBV_QP_PORT".
std::string name_of_attributes(unsigned mask);
std::string name_of_rights(unsigned access);

// The GID that an address vector leads to, or its LID if it has no GRH.
std::string name_of(const ibv_ah_attr& address);

}  // namespace verbena

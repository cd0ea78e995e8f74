#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "base/limits.hpp"

namespace verbena {

// The QP state machine. Returns `current` with the masked fields of `wanted` applied, or throws a
// Refusal. It changes nothing itself, so a refused modify leaves the QP as it was.
ibv_qp_attr modified(ibv_qp_type type, const Limits& limits, const ibv_qp_attr& current,
                     const ibv_qp_attr& wanted, unsigned mask);

constexpr std::uint32_t bytes_of(ibv_mtu mtu) { return 128U << mtu; }

}  // namespace verbena

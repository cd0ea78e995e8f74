#pragma once

#include <cstdint>

namespace verbena {

// The device's resource limits, which apply to each process. The names are those that ibv_devinfo
// prints. Users can lower each limit, but cannot raise it.
struct Limits {
  std::uint32_t max_qp = 1U << 16;
  std::uint32_t max_qp_wr = 1U << 15;
  std::uint32_t max_sge = 30;
  std::uint32_t max_inline_data = 512;
  std::uint32_t max_qp_rd_atom = 128;
  std::uint32_t max_msg_sz = 1U << 31;
  std::uint32_t max_cq = 1U << 20;
  std::uint32_t max_cqe = 1U << 22;
  std::uint32_t max_pd = 1U << 20;
  std::uint32_t max_mr = 1U << 20;
  std::uint32_t max_mw = 1U << 20;
  std::uint32_t max_ah = 1U << 20;
  std::uint32_t max_srq = 1U << 20;
  std::uint32_t max_srq_wr = 1U << 15;
  std::uint32_t max_srq_sge = 30;
  std::uint32_t max_mcast_grp = 1U << 13;
  std::uint32_t max_mcast_qp_attach = 256;
  std::uint32_t max_dm_size = 1U << 24;
};

inline constexpr Limits highest_limits{};

// The longest time that a running process takes to send an ACK, encoded as 4.096 us * 2^15 = 134
// ms. That covers the sleep between polls of an idle DPDK port, and the wait for a CPU on a busy
// host.
inline constexpr std::uint8_t local_ca_ack_delay = 15;

// Atomics and atomic writes act on one word of this size.
inline constexpr std::uint32_t atomic_size = 8;

// The number of lanes in each process.
inline constexpr unsigned lane_count = 4;

// The device has one port, and ports count from 1.
inline constexpr std::uint8_t only_port = 1;

}  // namespace verbena

#pragma once

#include <cstdint>

namespace verbena::limits {

inline constexpr std::uint32_t max_pd = 1U << 20;
inline constexpr std::uint32_t max_mr = 1U << 20;
inline constexpr std::uint32_t max_cq = 1U << 20;
inline constexpr std::uint32_t max_qp = 1U << 16;
inline constexpr std::uint32_t max_cqe = 1U << 22;
inline constexpr std::uint32_t max_qp_wr = 1U << 15;
inline constexpr std::uint32_t max_sge = 30;
inline constexpr std::uint32_t max_inline_data = 512;
inline constexpr std::uint32_t max_rd_atomic = 128;
inline constexpr std::uint32_t max_message_size = 1U << 31;

// The device has one port, and ports count from 1.
inline constexpr std::uint8_t only_port = 1;

}  // namespace verbena::limits

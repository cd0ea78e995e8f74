#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

// Constants of the verbs API that are newer than the oldest headers with which verbena builds,
// those of rdma-core 44. Each has libibverbs' name, in lower case and without its prefix.
namespace verbena::newer {

inline constexpr auto wr_flush = static_cast<ibv_wr_opcode>(14);
inline constexpr auto wc_flush = static_cast<ibv_wc_opcode>(8);
inline constexpr std::uint64_t qp_ex_with_flush = 1U << 11;

inline constexpr unsigned access_flush_global = 1U << 8;
inline constexpr unsigned access_flush_persistent = 1U << 9;
inline constexpr unsigned access_flush = access_flush_global | access_flush_persistent;

inline constexpr unsigned odp_support_flush = 1U << 6;
inline constexpr unsigned odp_support_atomic_write = 1U << 7;

// libibverbs passes these on from the kernel in `device_cap_flags_ex`, and has no names for them.
inline constexpr std::uint64_t device_flush_global = 1ULL << 38;
inline constexpr std::uint64_t device_flush_persistent = 1ULL << 39;
inline constexpr std::uint64_t device_atomic_write = 1ULL << 40;

inline constexpr unsigned parent_domain_init_attr_allow_cc_unprotected_alloc = 1U << 2;

}  // namespace verbena::newer

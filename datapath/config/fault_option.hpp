#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "link/fault/packet_faults.hpp"

namespace verbena {

// The verbs that --fault can make fail. Each name also covers the verb's extended (_ex) form.
// clang-format off
inline constexpr auto fallible_verbs = std::to_array<std::string_view>({
    "advise_mr", "alloc_dm", "alloc_mw", "alloc_null_mr", "alloc_parent_domain", "alloc_pd",
    "alloc_td", "attach_mcast", "bind_mw", "close_xrcd", "create_ah", "create_comp_channel",
    "create_cq", "create_qp", "create_srq", "dealloc_mw", "dealloc_pd", "dealloc_td", "dereg_mr",
    "destroy_ah", "destroy_cq", "destroy_qp", "destroy_srq", "detach_mcast", "free_dm",
    "get_srq_num", "modify_qp", "modify_srq", "open_device", "open_qp", "open_xrcd", "poll_cq",
    "post_recv", "post_send", "post_srq_recv", "query_device", "query_port", "query_port_speed",
    "query_qp", "query_rt_values", "query_srq", "reg_dm_mr", "reg_mr", "req_notify_cq", "rereg_mr",
    "resize_cq",
});
// clang-format on

struct VerbFault {
  std::string_view verb;
  // Which call fails, counting from 1. If empty, every call fails.
  std::optional<std::uint64_t> nth;
  // The errno to fail with. If empty, the verb's usual errno is used.
  std::optional<int> error;
};

struct Faults {
  fault::PacketFaults packets;
  std::optional<std::uint64_t> seed;
  std::vector<VerbFault> verbs;
};

// Reads the value of --fault, as in "loss=2%,verb=reg_mr:nth=3". Throws an Error that names the
// cause.
Faults parse_faults(const std::string& text);

}  // namespace verbena

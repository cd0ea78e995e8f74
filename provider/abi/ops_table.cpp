#include "abi/ops_table.hpp"

#include <algorithm>
#include <array>

#include "abi/driver.hpp"
#include "base/error.hpp"

namespace verbena::abi {
namespace {

// The table of rdma-core 36 to 56.
// clang-format off
constexpr std::array<std::string_view, 76> layout{
    "advise_mr", "alloc_dm", "alloc_mw", "alloc_null_mr", "alloc_parent_domain", "alloc_pd",
    "alloc_td", "async_event", "attach_counters_point_flow", "attach_mcast", "bind_mw",
    "close_xrcd", "cq_event", "create_ah", "create_counters", "create_cq", "create_cq_ex",
    "create_flow", "create_flow_action_esp", "create_qp", "create_qp_ex", "create_rwq_ind_table",
    "create_srq", "create_srq_ex", "create_wq", "dealloc_mw", "dealloc_pd", "dealloc_td",
    "dereg_mr", "destroy_ah", "destroy_counters", "destroy_cq", "destroy_flow",
    "destroy_flow_action", "destroy_qp", "destroy_rwq_ind_table", "destroy_srq", "destroy_wq",
    "detach_mcast", "free_context", "free_dm", "get_srq_num", "import_dm", "import_mr",
    "import_pd", "modify_cq", "modify_flow_action_esp", "modify_qp", "modify_qp_rate_limit",
    "modify_srq", "modify_wq", "open_qp", "open_xrcd", "poll_cq", "post_recv", "post_send",
    "post_srq_ops", "post_srq_recv", "query_device_ex", "query_ece", "query_port", "query_qp",
    "query_qp_data_in_order", "query_rt_values", "query_srq", "read_counters", "reg_dm_mr",
    "reg_dmabuf_mr", "reg_mr", "req_notify_cq", "rereg_mr", "resize_cq", "set_ece", "unimport_dm",
    "unimport_mr", "unimport_pd",
};
// clang-format on

}  // namespace

void OpsTable::install(verbs_context& context) const {
  std::array<void*, layout.size()> table{};
  for (const auto& [name, function] : entries_) {
    const auto* position = std::ranges::find(layout, name);
    if (position == layout.end()) throw Error{ENOSYS, "libibverbs has no verb named {}", name};
    table[position - layout.begin()] = function;
  }
  verbs_set_ops(&context, table.data());
}

}  // namespace verbena::abi

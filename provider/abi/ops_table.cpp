#include "abi/ops_table.hpp"

#include <algorithm>
#include <array>

#include "abi/driver.hpp"
#include "abi/release.hpp"
#include "base/error.hpp"

namespace verbena::abi {
namespace {

// An entry of libibverbs' ops table, with the rdma-core release that added it.
struct Slot {
  std::string_view name;
  unsigned since = Release::oldest;
};

// The layout of the ops table in the newest release. An older release lacks the slots that were
// added after it, and has the others in the same order.
// clang-format off
constexpr auto layout = std::to_array<Slot>({
    {"advise_mr"}, {"alloc_buf", 64}, {"alloc_dm"}, {"alloc_dmah", 59}, {"alloc_mw"},
    {"alloc_null_mr"}, {"alloc_parent_domain"}, {"alloc_pd"}, {"alloc_td"}, {"async_event"},
    {"attach_counters_point_flow"}, {"attach_mcast"}, {"bind_mw"}, {"close_xrcd"}, {"cq_event"},
    {"create_ah"}, {"create_comp_cntr", 65}, {"create_counters"}, {"create_cq"}, {"create_cq_ex"},
    {"create_flow"}, {"create_flow_action_esp"}, {"create_qp"}, {"create_qp_ex"},
    {"create_rwq_ind_table"}, {"create_srq"}, {"create_srq_ex"}, {"create_wq"},
    {"dealloc_dmah", 59}, {"dealloc_mw"}, {"dealloc_pd"}, {"dealloc_td"}, {"dereg_mr"},
    {"destroy_ah"}, {"destroy_comp_cntr", 65}, {"destroy_counters"}, {"destroy_cq"},
    {"destroy_flow"}, {"destroy_flow_action"}, {"destroy_qp"}, {"destroy_rwq_ind_table"},
    {"destroy_srq"}, {"destroy_wq"}, {"detach_mcast"}, {"dm_export_dmabuf_fd", 62},
    {"free_buf", 64}, {"free_context"}, {"free_dm"}, {"get_srq_num"}, {"import_dm"}, {"import_mr"},
    {"import_pd"}, {"inc_comp_cntr", 65}, {"inc_err_comp_cntr", 65}, {"modify_cq"},
    {"modify_flow_action_esp"}, {"modify_qp"}, {"modify_qp_rate_limit"}, {"modify_srq"},
    {"modify_wq"}, {"open_qp"}, {"open_xrcd"}, {"poll_cq"}, {"post_recv"}, {"post_send"},
    {"post_srq_ops"}, {"post_srq_recv"}, {"qp_attach_comp_cntr", 65}, {"query_comp_cntr_caps", 65},
    {"query_device_ex"}, {"query_ece"}, {"query_port"}, {"query_port_speed", 62}, {"query_qp"},
    {"query_qp_data_in_order"}, {"query_rt_values"}, {"query_srq"}, {"read_comp_cntr", 65},
    {"read_counters"}, {"read_err_comp_cntr", 65}, {"reg_dm_mr"}, {"reg_dmabuf_mr"}, {"reg_mr"},
    {"reg_mr_ex", 59}, {"req_notify_cq"}, {"rereg_mr"}, {"resize_cq"}, {"set_comp_cntr", 65},
    {"set_ece"}, {"set_err_comp_cntr", 65}, {"unimport_dm"}, {"unimport_mr"}, {"unimport_pd"},
});
// clang-format on

}  // namespace

void OpsTable::install(ibv_context* context) const {
  std::vector<Slot> slots{layout.begin(), layout.end()};
  std::erase_if(
      slots, [release = check_loaded_release().number](Slot slot) { return slot.since > release; });

  std::array<void*, layout.size()> table{};
  for (const auto& [name, function] : entries_) {
    const auto position = std::ranges::find(slots, name, &Slot::name);
    if (position == slots.end()) throw Error{ENOSYS, "libibverbs has no verb named {}", name};
    table[position - slots.begin()] = function;
  }
  reinterpret_cast<void (*)(verbs_context*, const void*)>(find_symbol("verbs_set_ops"))(
      start_of(context), table.data());
}

}  // namespace verbena::abi

#include "abi/layout.hpp"

#include <infiniband/verbs.h>

#include <algorithm>

namespace verbena::abi {
namespace {

// An entry of libibverbs' ops table, with the rdma-core release that added it.
struct Slot {
  std::string_view name;
  unsigned since = 0;
};

// The layout of the ops table in the newest release. An older release lacks the slots that were
// added after it, and has the others in the same order.
// clang-format off
constexpr auto newest_table = std::to_array<Slot>({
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

// A slot that verbs_set_ops copies into a public member of verbs_context.
struct PublicSlot {
  std::string_view name;
  std::size_t offset;  // In the verbs_context of our headers.
};

// These are spread over the whole table, so a new slot anywhere moves some of them.
constexpr auto public_slots = std::to_array<PublicSlot>({
    {"advise_mr", offsetof(verbs_context, advise_mr)},
    {"alloc_dm", offsetof(verbs_context, alloc_dm)},
    {"alloc_parent_domain", offsetof(verbs_context, alloc_parent_domain)},
    {"bind_mw", offsetof(verbs_context, context.ops.bind_mw)},
    {"close_xrcd", offsetof(verbs_context, close_xrcd)},
    {"create_ah", offsetof(verbs_context, context.ops._compat_create_ah)},
    {"create_cq", offsetof(verbs_context, context.ops._compat_create_cq)},
    {"create_qp_ex", offsetof(verbs_context, create_qp_ex)},
    {"create_srq_ex", offsetof(verbs_context, create_srq_ex)},
    {"dealloc_mw", offsetof(verbs_context, context.ops.dealloc_mw)},
    {"destroy_qp", offsetof(verbs_context, context.ops._compat_destroy_qp)},
    {"free_dm", offsetof(verbs_context, free_dm)},
    {"get_srq_num", offsetof(verbs_context, get_srq_num)},
    {"modify_cq", offsetof(verbs_context, modify_cq)},
    {"modify_qp", offsetof(verbs_context, context.ops._compat_modify_qp)},
    {"open_qp", offsetof(verbs_context, open_qp)},
    {"poll_cq", offsetof(verbs_context, context.ops.poll_cq)},
    {"post_send", offsetof(verbs_context, context.ops.post_send)},
    {"post_srq_recv", offsetof(verbs_context, context.ops.post_srq_recv)},
    {"query_device_ex", offsetof(verbs_context, query_device_ex)},
    {"query_qp", offsetof(verbs_context, context.ops._compat_query_qp)},
    {"query_rt_values", offsetof(verbs_context, query_rt_values)},
    {"reg_dm_mr", offsetof(verbs_context, reg_dm_mr)},
    {"req_notify_cq", offsetof(verbs_context, context.ops.req_notify_cq)},
    {"resize_cq", offsetof(verbs_context, context.ops._compat_resize_cq)},
});

}  // namespace

std::vector<std::string_view> Layout::slots() const {
  std::vector<std::string_view> names;
  for (const Slot& slot : newest_table)
    if (slot.since <= first_release) names.push_back(slot.name);
  return names;
}

// This counts from a member that every release has, so it is right whichever release's headers we
// are built with.
std::size_t Layout::context_offset() const {
  std::size_t offset = offsetof(verbs_context, context) - offsetof(verbs_context, query_port);
  for (const unsigned added_in : {59, 59, 59, 62, 64, 64})
    if (first_release >= added_in) offset += sizeof(void*);
  return offset;
}

// verbs_set_ops only copies pointers: each slot into the context's private part, and some also into
// the context. So it is run on scratch memory, with a table in which each slot holds its own
// address, and the places where those addresses end up show the layout.
bool Layout::describes(SetOps set_ops) const {
  constexpr std::size_t words = 512;  // Several times what any release has needed.
  std::vector<void*> table(words);
  for (void*& slot : table) slot = &slot;
  std::vector<void*> private_part(words);
  // We do not know yet which member points to the private part, so all of them do.
  std::vector<void*> context(words, private_part.data());
  set_ops(context.data(), table.data());

  const std::vector<std::string_view> names = slots();
  const auto is_in_place = [&](const PublicSlot& slot) {
    const std::size_t offset = context_offset() + slot.offset - offsetof(verbs_context, context);
    return context[offset / sizeof(void*)] ==
           table[std::ranges::find(names, slot.name) - names.begin()];
  };
  return std::ranges::max(private_part) == table[names.size() - 1] &&
         std::ranges::all_of(public_slots, is_in_place);
}

}  // namespace verbena::abi

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "process/boundary.hpp"
#include "verbs/context.hpp"
#include "verbs/cq_cursor.hpp"
#include "verbs/ops/ops.hpp"

namespace verbena::provider {
namespace {

// This OUI is from the locally administered range, so that no program mistakes the device for an
// adapter that it knows.
constexpr std::uint32_t vendor_id = 0x027662;

ibv_device_attr device_attributes(sysfs::Device device, const Port& port, const Limits& limits) {
  const auto n = [](std::uint32_t limit) { return static_cast<int>(limit); };
  return {
      .fw_ver = VERBENA_VERSION,
      .node_guid = std::bit_cast<__be64>(device.guid(port)),
      .sys_image_guid = std::bit_cast<__be64>(port.guid()),
      .max_mr_size = std::numeric_limits<std::uint64_t>::max(),
      .page_size_cap = 0xfffff000,
      .vendor_id = vendor_id,
      .max_qp = n(limits.max_qp),
      .max_qp_wr = n(limits.max_qp_wr),
      .device_cap_flags = sysfs::capabilities_of(limits),
      .max_sge = n(limits.max_sge),
      .max_sge_rd = n(limits.max_sge),
      .max_cq = n(limits.max_cq),
      .max_cqe = n(limits.max_cqe),
      .max_mr = n(limits.max_mr),
      .max_pd = n(limits.max_pd),
      .max_qp_rd_atom = n(limits.max_qp_rd_atom),
      .max_res_rd_atom = n(limits.max_qp_rd_atom * limits.max_qp),
      .max_qp_init_rd_atom = n(limits.max_qp_rd_atom),
      // Atomics use atomic CPU instructions, but only atomicity within the device is promised.
      .atomic_cap = IBV_ATOMIC_HCA,
      .max_mw = n(limits.max_mw),
      .max_mcast_grp = n(limits.max_mcast_grp),
      .max_mcast_qp_attach = n(limits.max_mcast_qp_attach),
      .max_total_mcast_qp_attach = n(limits.max_mcast_grp * limits.max_mcast_qp_attach),
      .max_ah = n(limits.max_ah),
      .max_srq = n(limits.max_srq),
      .max_srq_wr = n(limits.max_srq_wr),
      .max_srq_sge = n(limits.max_srq_sge),
      .max_pkeys = 1,
      .local_ca_ack_delay = local_ca_ack_delay,
      .phys_port_cnt = 1,
  };
}

ibv_device_attr_ex extended_attributes(sysfs::Device device, const Port& port,
                                       const Limits& limits) {
  constexpr unsigned for_ud =
      IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
  constexpr unsigned for_uc = for_ud | IBV_ODP_SUPPORT_WRITE;
  constexpr unsigned for_rc = for_uc | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC |
                              newer::odp_support_flush | newer::odp_support_atomic_write;
  const ibv_device_attr basic = device_attributes(device, port, limits);
  return {.orig_attr = basic,
          .odp_caps = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT, {for_rc, for_uc, for_ud}},
          .completion_timestamp_mask = std::numeric_limits<std::uint64_t>::max(),
          .hca_core_clock = core_clock_khz,
          .device_cap_flags_ex = basic.device_cap_flags | newer::device_flush_global |
                                 newer::device_flush_persistent | newer::device_atomic_write,
          .max_dm_size = limits.max_dm_size,
          .xrc_odp_caps = for_rc,
          .phys_port_cnt_ex = basic.phys_port_cnt};
}

// `size` is the size of the struct in the program's headers, which may be older or newer than ours.
int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* out, std::size_t size) {
  return or_errno([&] {
    require((!input || input->comp_mask == 0) && size >= sizeof(ibv_device_attr),
            "unknown request");
    Engine& engine = Context::of(context).engine();
    const auto attributes = extended_attributes(Context::of(context).device(),
                                                *engine.port().current(), engine.objects().limits);
    std::memset(out, 0, size);
    std::memcpy(out, &attributes, std::min(size, sizeof attributes));
  });
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* out) {
  return or_errno([&] {
    require(port == only_port, "no such port");
    Engine& engine = Context::of(context).engine();
    const auto current = engine.port().current();
    const TransportCounters counters = engine.counters().transport;
    ibv_port_attr attributes = sysfs::attributes_of(*current);
    attributes.max_mtu = static_cast<ibv_mtu>(wire::mtu_code(wire::max_mtu));
    attributes.active_mtu = static_cast<ibv_mtu>(wire::mtu_code(engine.active_mtu(*current)));
    attributes.max_msg_sz = engine.objects().limits.max_msg_sz;
    attributes.bad_pkey_cntr = static_cast<std::uint32_t>(counters.bad_pkey_pkts);
    attributes.qkey_viol_cntr = static_cast<std::uint32_t>(counters.bad_qkey_pkts);
    // The library's struct may be shorter than that of our headers. It has zeroed the rest.
    std::memcpy(out, &attributes, offsetof(ibv_port_attr, port_cap_flags2));
  });
}

// The speed is in units of 100 Mbit/s. It is the nominal one that `query_port` gives too.
int query_port_speed(ibv_context* context, std::uint32_t port, std::uint64_t* speed) {
  constexpr std::uint64_t nominal = 1000;
  return or_errno([&] {
    require(port == only_port, "no such port");
    *speed = Context::of(context).engine().port().current()->is_active() ? nominal : 0;
  });
}

// Adapters return the entire tick count in tv_nsec, and programs expect it there.
int query_rt_values(ibv_context* /*context*/, ibv_values_ex* values) {
  if ((values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK) != 0) return errno = EINVAL;
  if (values->comp_mask != 0) values->raw_clock = {0, static_cast<long>(device_ticks(os::now()))};
  return 0;
}

}  // namespace

void add_device_ops(abi::OpsTable& ops) {
  add_verb<query_device_ex>(ops, "query_device_ex");
  add_verb<query_port>(ops, "query_port");
  add_verb<query_port_speed>(ops, "query_port_speed");
  add_verb<query_rt_values>(ops, "query_rt_values");
}

}  // namespace verbena::provider

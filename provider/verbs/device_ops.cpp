#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "verbs/boundary.hpp"
#include "verbs/context.hpp"
#include "verbs/ops.hpp"

namespace verbena::provider {
namespace {

// From the locally administered range, so that no program takes us for an adapter that it knows.
constexpr std::uint32_t vendor_id = 0x027662;

ibv_mtu mtu_code(std::uint32_t bytes) {
  return static_cast<ibv_mtu>(IBV_MTU_256 + std::countr_zero(bytes / wire::min_mtu));
}

ibv_device_attr device_attributes(const Port& port) {
  const auto guid = std::bit_cast<__be64>(port.guid());
  return {
      .fw_ver = VERBENA_VERSION,
      .node_guid = guid,
      .sys_image_guid = guid,
      .max_mr_size = std::numeric_limits<std::uint64_t>::max(),
      .page_size_cap = 0xfffff000,
      .vendor_id = vendor_id,
      .max_qp = limits::max_qp,
      .max_qp_wr = limits::max_qp_wr,
      .device_cap_flags =
          IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_CURR_QP_STATE_MOD,
      .max_sge = limits::max_sge,
      .max_sge_rd = limits::max_sge,
      .max_cq = limits::max_cq,
      .max_cqe = limits::max_cqe,
      .max_mr = limits::max_mr,
      .max_pd = limits::max_pd,
      .max_qp_rd_atom = limits::max_rd_atomic,
      .max_res_rd_atom = limits::max_rd_atomic * limits::max_qp,
      .max_qp_init_rd_atom = limits::max_rd_atomic,
      .atomic_cap = IBV_ATOMIC_GLOB,
      .max_pkeys = 1,
      .local_ca_ack_delay = 10,  // 4 ms, which covers the lapse of a polling lease.
      .phys_port_cnt = 1,
  };
}

// `size` is that of the struct as the program knows it, which may be older or newer than ours.
int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* out, std::size_t size) {
  return or_errno([&] {
    require((!input || input->comp_mask == 0) && size >= sizeof(ibv_device_attr),
            "unknown request");
    ibv_device_attr_ex attributes{device_attributes(Context::of(context).engine().port())};
    attributes.device_cap_flags_ex = attributes.orig_attr.device_cap_flags;
    attributes.phys_port_cnt_ex = attributes.orig_attr.phys_port_cnt;
    std::memset(out, 0, size);
    std::memcpy(out, &attributes, std::min(size, sizeof attributes));
  });
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* out) {
  constexpr std::uint8_t width_4x = 2;
  constexpr std::uint8_t speed_25_gbps = 32;
  constexpr std::uint8_t link_up = 5;
  return or_errno([&] {
    require(port == limits::only_port, "no such port");
    *out = {
        .state = IBV_PORT_ACTIVE,
        .max_mtu = mtu_code(wire::max_mtu),
        .active_mtu = mtu_code(Context::of(context).engine().active_mtu()),
        .gid_tbl_len = Port::gid_table_size,
        .port_cap_flags = IBV_PORT_IP_BASED_GIDS,
        .max_msg_sz = limits::max_message_size,
        .pkey_tbl_len = 1,
        .max_vl_num = 1,
        .active_width = width_4x,  // Nominal: there is no cable.
        .active_speed = speed_25_gbps,
        .phys_state = link_up,
        .link_layer = IBV_LINK_LAYER_ETHERNET,
        .flags = IBV_QPF_GRH_REQUIRED,
    };
  });
}

}  // namespace

void add_device_ops(abi::OpsTable& ops) {
  ops.set("query_device_ex", query_device_ex);
  ops.set("query_port", query_port);
}

}  // namespace verbena::provider

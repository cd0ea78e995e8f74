#include "lessons/device.hpp"

#include <bit>

#include "explorer/scenario.hpp"
#include "lessons/explored_platform.hpp"

namespace verbena::lab {
namespace {

class Destroyer final : public provider::VerbsObject {
 public:
  explicit Destroyer(std::function<void()> destroy) : destroy_{std::move(destroy)} {}
  void destroy_object(Engine& /*engine*/) override { destroy_(); }

 private:
  std::function<void()> destroy_;
};

}  // namespace

Config Device::config() { return {.seed = 1, .is_isolated = true}; }

Device::Device(const Config& settings) {
  explorer::unguarded([&] {
    engine_ = std::make_unique<Engine>(settings, "", std::make_unique<ExploredPlatform>());
  });
  pd_ = Pd::create(engine_->objects().pds).handle();
  on_close([this] { require(engine_->objects().pds.destroy(pd_)); });
}

Device::~Device() {
  explorer::unguarded([&] {
    close();
    Objects& left = engine_->objects();
    explorer::expect(
        left.pds.size() + left.mrs.size() + left.mws.size() + left.cqs.size() + left.qps.size() ==
            0,
        "a pool is not empty after closing", explorer::Failure::Kind::leak);
    engine_.reset();
  });
}

ibv_ah_attr Device::own_address() {
  const wire::Gid gid = engine_->port().current()->gids().at(1).gid;
  return {.grh = {.dgid = std::bit_cast<ibv_gid>(gid), .sgid_index = 1},
          .is_global = 1,
          .port_num = only_port};
}

void Device::on_close(std::function<void()> destroy) {
  verbs_objects_.add(std::make_unique<Destroyer>(std::move(destroy)));
}

Device::Region& Device::add_region(std::size_t size) {
  constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                              IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_MW_BIND;
  Region& region = regions_.emplace_back();
  region.memory = std::make_unique<std::byte[]>(size);
  region.address = reinterpret_cast<std::uintptr_t>(region.memory.get());
  const Ref<Mr> mr =
      engine_->memory_verbs().reg_mr(pd_, {{region.address, size}, region.address, access});
  region.mr = mr.handle();
  region.key = static_cast<std::uint32_t>(mr->key());
  on_close(
      [this, &region] { require(!region.memory || deregister(region), "the MR is busy", EBUSY); });
  return region;
}

Device::End& Device::add_end(ibv_qp_type type) {
  const auto events = std::make_shared<EventQueue>();
  End& end =
      ends_.emplace_back(End{events, events->share_descriptor(),
                             engine_->create_cq({.entries = queue_depth, .channel = {events}})});
  on_close([this, &end] {
    if (end.cq) destroy(engine_->objects().cqs, end.cq);
  });
  on_close([this, &end] {
    if (end.qp) engine_->destroy(end.qp, 0);
  });
  add_qp(end, type);
  return end;
}

void Device::add_qp(End& end, ibv_qp_type type) {
  Objects& objects = engine_->objects();
  end.qp = engine_->create_qp({.type = type,
                               .pd = depend_on(objects.pds, pd_),
                               .send_cq = depend_on(objects.cqs, end.cq.handle()),
                               .recv_cq = depend_on(objects.cqs, end.cq.handle()),
                               .cap = {queue_depth, queue_depth, 1, 1},
                               .signal_all = true});
}

void Device::connect(const End& end, wire::Qpn peer, std::uint8_t timeout) {
  ibv_qp_attr attr{.path_mtu = IBV_MTU_256,
                   .dest_qp_num = static_cast<std::uint32_t>(peer),
                   .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                   .ah_attr = own_address(),
                   .max_rd_atomic = 1,
                   .max_dest_rd_atomic = 1,
                   .port_num = only_port,
                   .timeout = timeout};
  const bool is_rc = end.qp->type() == IBV_QPT_RC;
  const auto move_to = [&](ibv_qp_state state, unsigned mask, unsigned more_for_rc) {
    attr.qp_state = state;
    if (end.qp->state() < state)
      engine_->modify_qp(end.qp, attr, IBV_QP_STATE | mask | (is_rc ? more_for_rc : 0));
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_rc ? 0 : IBV_QP_QKEY),
          IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, 0,
          IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN,
          IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

int Device::post(const End& end, ibv_send_wr request, ibv_sge sge) {
  request.sg_list = &sge;
  request.num_sge = sge.length != 0 ? 1 : 0;
  ibv_send_wr* refused = nullptr;
  return engine_->post_send(*end.qp, &request, refused, Posting::list);
}

std::vector<ibv_wc> Device::poll(const End& end) {
  std::vector<ibv_wc> completions(queue_depth);
  completions.resize(engine_->poll_cq(*end.cq, std::span{completions}));
  return completions;
}

bool Device::deregister(Region& region) {
  if (!unless_busy([&] { engine_->memory_verbs().dereg_mr(region.mr); })) return false;
  region.memory.reset();
  return true;
}

bool unless_busy(const std::function<void()>& verb) {
  try {
    verb();
    return true;
  } catch (const Refusal& refusal) {
    if (refusal.code() != EBUSY) throw;
    return false;
  }
}

}  // namespace verbena::lab

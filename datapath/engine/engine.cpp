#include "engine/engine.hpp"

#include <bit>
#include <random>

#include "base/error.hpp"
#include "link/udp/udp_link.hpp"
#include "os/log.hpp"
#include "os/mapping.hpp"

namespace verbena {
namespace {

constexpr std::size_t host_only_lanes = 4;
constexpr std::uint8_t default_hop_limit = 64;

std::unique_ptr<Link> open_network(const Config& config, const Port& port,
                                   const std::filesystem::path& modules) {
  if (config.dpdk) return dpdk::load_module(modules).open(*config.dpdk);
  if (config.netdev.empty()) return nullptr;
  return std::make_unique<udp::UdpLink>(config.netdev, port.netdev_mtu());
}

// A network link has one receive queue, and so gets one lane.
std::vector<std::unique_ptr<Lane>> make_lanes(MrTable& mrs, shm::Registry& registry,
                                              std::unique_ptr<Link> network,
                                              const os::EventFd& alarm) {
  std::vector<std::unique_ptr<Lane>> lanes(network ? 1 : host_only_lanes);
  for (auto& lane : lanes)
    lane = std::make_unique<Lane>(mrs, registry, std::exchange(network, nullptr), alarm);
  return lanes;
}

template <class T>
auto reserve(Pool<T>& pool) {
  auto reservation = pool.reserve();
  require(static_cast<bool>(reservation), "the device's limit for such objects is reached", ENOMEM);
  return reservation;
}

template <class T>
Dependency<T> depend_on(Pool<T>& pool, Handle<T> handle) {
  Dependency<T> dependency = pool.depend_on(handle);
  require(static_cast<bool>(dependency), "no such object");
  return dependency;
}

void expect(pool::Destroyed result) {
  require(result != pool::Destroyed::busy, "other objects still use it", EBUSY);
  require(result != pool::Destroyed::unknown, "no such object");
}

}  // namespace

Engine::Engine(const Config& config, const std::filesystem::path& modules)
    : port_{config, host_interfaces()},
      counters_file_{config.counters.empty() ? os::Fd{} : CounterReport::open(config.counters)},
      registry_{config.dpdk ? "" : shm::Registry::shared_name()},
      mrs_{std::random_device{}()},
      lanes_{make_lanes(mrs_, registry_, open_network(config, port_, modules), background_alarm_)},
      background_{lanes_, armed_cqs_, background_alarm_} {}

Engine::~Engine() { on_exit(); }

void Engine::on_exit() noexcept {
  try {
    for (const auto& lane : lanes_) lane->on_exit();
    registry_.leave();
    if (const os::Fd file = std::move(counters_file_)) {
      CounterReport report;
      for (const auto& lane : lanes_) lane->add_counters(report);
      report.append_to(file);
    }
  } catch (const std::exception& error) {
    os::log(error.what());
  }
}

std::uint32_t Engine::active_mtu() const {
  const Link* network = lanes_.front()->network();
  return network ? network->mtu() : wire::max_mtu;
}

Handle<Pd> Engine::alloc_pd() {
  auto reservation = reserve(pds_);
  reservation.construct();
  return std::move(reservation).publish().handle();
}

void Engine::dealloc_pd(Handle<Pd> pd) { expect(pds_.destroy(pd)); }

// Memory is not pinned. Populating it finds the holes and wrong rights that pinning would.
Ref<Mr> Engine::reg_mr(Handle<Pd> pd, const Mr::Attributes& attributes) {
  Mr::check(attributes);
  require(os::populate(attributes.memory, (attributes.access & IBV_ACCESS_LOCAL_WRITE) != 0),
          "the memory is not mapped with the rights asked for", EFAULT);
  return mrs_.create(depend_on(pds_, pd), attributes);
}

void Engine::dereg_mr(Handle<Mr> mr) {
  expect(mrs_.pool.destroy(mr, [&](const Mr& retiring) {
    for (const auto& lane : lanes_) lane->evict(retiring);
  }));
}

Ref<Cq> Engine::create_cq(Cq::Attributes attributes) {
  auto reservation = reserve(cqs_);
  const auto lane = static_cast<unsigned>(next_lane_++ % lanes_.size());
  reservation.construct(std::move(attributes), lane, armed_cqs_);
  return std::move(reservation).publish();
}

// Takes in no packets while completions are waiting, or a fast sender would use up the receives
// before the program had the chance to post them again.
int Engine::poll_cq(Cq& cq, std::span<ibv_wc> out) {
  if (cq.size() < out.size())
    for (unsigned lanes = cq.feeding_lanes(); lanes != 0; lanes &= lanes - 1)
      lanes_[std::countr_zero(lanes)]->poll();
  return cq.poll(out);
}

void Engine::arm_cq(Cq& cq, bool solicited_only) {
  cq.arm(solicited_only);
  background_.on_cq_armed();
}

void Engine::destroy(Ref<Cq>& cq) {
  expect(cqs_.destroy(cq.handle(), [&](Cq&) { cq = {}; }));
}

Ref<Qp> Engine::create_qp(QpRequest request) {
  auto reservation = reserve(qps_);
  Qp::Attributes attributes{.pd = depend_on(pds_, request.pd),
                            .send_cq = depend_on(cqs_, request.send_cq),
                            .recv_cq = depend_on(cqs_, request.recv_cq),
                            .cap = request.cap,
                            .signal_all = request.signal_all,
                            .async = std::move(request.async)};
  Qp::Number number = lanes_[attributes.send_cq->home_lane()]->allocate_number();
  reservation.construct(std::move(number), std::move(attributes));
  return std::move(reservation).publish();
}

void Engine::modify_qp(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask) {
  lane_of(*qp).modify(qp, wanted, mask, [this](const ibv_qp_attr& attr) { return resolve(attr); });
}

void Engine::destroy(Ref<Qp>& qp) {
  expect(qps_.destroy(qp.handle(), [&](Qp& retiring) {
    lane_of(retiring).evict(retiring);
    retiring.purge_completions();
    qp = {};
  }));
}

// The destination GID chooses the link.
Lane::Destination Engine::resolve(const ibv_qp_attr& attr) const {
  const ibv_global_route& grh = attr.ah_attr.grh;
  require(grh.sgid_index < port_.gids().size(), "no GID at sgid_index");
  const wire::Route route{.source = port_.gids()[grh.sgid_index].gid,
                          .destination = std::bit_cast<wire::Gid>(grh.dgid),
                          .flow_label = grh.flow_label,
                          .traffic_class = grh.traffic_class,
                          .hop_limit = grh.hop_limit != 0 ? grh.hop_limit : default_hop_limit};
  require(route.destination.is_unicast(), "the destination GID is not a host's address");
  if (port_.is_local(route.destination)) return {route, true};

  if (!lanes_.front()->network())
    throw Error{ENETUNREACH, "{} is not on this host; pass --netdev IF to reach the network",
                route.destination.to_string()};
  if (route.source.is_ipv4() != route.destination.is_ipv4())
    throw Error{EINVAL,
                "{} cannot be reached from GID {} ({}); choose a GID of the same IP version",
                route.destination.to_string(), grh.sgid_index, route.source.to_string()};
  return {route, false};
}

}  // namespace verbena

#include "engine/engine.hpp"

#include <bit>

#include "engine/inventory.hpp"
#include "link/ether/ether_link.hpp"
#include "link/udp/udp_link.hpp"
#include "os/log.hpp"
#include "os/random.hpp"
#include "os/spin.hpp"

namespace verbena {
namespace {

constexpr std::size_t host_only_lanes = 4;

// The device opens without a file that it was to write.
template <class Open>
std::invoke_result_t<Open, std::filesystem::path> open_if_named(const std::filesystem::path& file,
                                                                Open open) {
  try {
    if (file.empty()) return {};
    return open(file);
  } catch (const Error& error) {
    os::log(fmt::format("{}; going on without it", error.what()));
    return {};
  }
}

}  // namespace

Engine::Engine(const Config& config, const std::filesystem::path& modules,
               AddressSpace* address_space)
    : port_{config,
            [this](const Port& port) {
              for (const auto& lane : lanes_) lane->follow(port);
            }},
      counters_file_{open_if_named(config.counters, CounterReport::open)},
      registry_{config.dpdk ? "" : shm::Registry::shared_name(config.fabric)},
      objects_{config.limits, config.seed, address_space},
      capture_{open_if_named(
          config.pcap,
          [](const auto& file) { return std::make_unique<capture::CaptureFile>(file); })},
      dpdk_claims_{config.dpdk ? dpdk::claim_port(*config.dpdk) : std::vector<os::Fd>{}},
      lanes_{make_lanes(config, modules)},
      background_{lanes_,
                  objects_.armed_cqs,
                  background_alarm_,
                  port_,
                  cm_,
                  control_,
                  config.dpdk ? config.dpdk->polling_core : std::nullopt} {
  port_.follow(network(), os::now());
  port_.announce();
}

Engine::~Engine() { on_exit(); }

// A network link has one receive queue, and so gets one lane.
Lanes Engine::make_lanes(const Config& config, const std::filesystem::path& modules) {
  Lane::Wiring first{.inbox = &gsi_inbox_};
  if (config.dpdk)
    first.links.network = std::make_unique<ether::EtherLink>(
        *config.dpdk, dpdk::open_as_guest(modules, *config.dpdk));
  else if (!config.netdev.empty())
    first.links.network =
        std::make_unique<udp::UdpLink>(config.netdev, registry_, first.links.endpoint);

  Lanes lanes(first.links.network ? 1 : host_only_lanes);
  std::uint64_t seed = config.faults.seed.value_or(os::random<std::uint32_t>()) * host_only_lanes;
  for (auto& lane : lanes) {
    Lane::Wiring wiring = std::exchange(first, {});
    wiring.links.faults = config.faults.packets;
    wiring.links.seed = seed++;
    wiring.links.capture = capture_.get();
    if (os::is_logged(os::LogLevel::warn)) wiring.witness = &explainer_;
    lane = std::make_unique<Lane>(objects_, registry_, std::move(wiring), background_alarm_);
  }
  return lanes;
}

void Engine::on_exit() noexcept {
  try {
    cm_.on_exit();
    for (const auto& lane : lanes_) lane->on_exit();
    registry_.leave();
    if (const os::Fd file = std::move(counters_file_)) counters().append_to(file);
  } catch (const std::exception& error) {
    os::log(error.what());
  }
}

void Engine::on_interrupted_exit() noexcept {
  try {
    cm_.on_interrupted_exit();
    registry_.leave();
    CounterReport report{.failed_verbs = failed_verbs_};
    for (const auto& lane : lanes_) lane->add_counters_unlocked(report);
    if (const os::Fd file = std::move(counters_file_)) report.append_to(file);
  } catch (const std::exception& error) {
    os::log(error.what());
  }
}

CounterReport Engine::counters() const {
  CounterReport report{.failed_verbs = failed_verbs_};
  for (const auto& lane : lanes_)
    lane->inspect([&](Scheduler&) { lane->add_counters_unlocked(report); });
  return report;
}

void Engine::wait_for_lanes() const {
  for (const auto& lane : lanes_) lane->inspect([](Scheduler&) {});
}

std::string Engine::answer(const std::string& request) {
  if (request == "ls") return take_inventory(objects_, lanes_);
  if (request != "stat") return incidents_.bring_about(Incident::parse(request));

  CounterReport report = counters();
  auto& qps = report.qps.emplace();
  for (const Handle<Qp> handle : objects_.qps.handles())
    if (const Ref<Qp> qp = objects_.qps.find(handle); qp && qps.size() < most_listed)
      qps[qp->number()] = lane_of(*qp).inspect([&](Scheduler&) { return qp->counters(); });
  return report.to_json();
}

Ref<Ah> Engine::create_ah(Handle<Pd> pd, const ibv_ah_attr& address) {
  const Destination destination = port_.current()->resolve(address, wire::Service::ud);
  if (!destination.is_local) network()->check_route(destination.route);
  return create(objects_.ahs, Ah{depend_on(objects_.pds, pd), destination});
}

Ref<Cq> Engine::create_cq(Cq::Attributes attributes) {
  const auto lane = static_cast<unsigned>(next_lane_.fetch_add(1) % lanes_.size());
  return create(objects_.cqs, std::move(attributes), objects_.limits, lane, objects_.armed_cqs);
}

void Engine::run_lanes_of(const Cq& cq) {
  Lane::Poll all;
  for (unsigned lanes = cq.feeding_lanes(); lanes != 0; lanes &= lanes - 1) {
    const Lane::Poll one = lanes_[std::countr_zero(lanes)]->poll();
    all = {all.has_progress || one.has_progress,
           std::min(all.awaits_answer_at, one.awaits_answer_at)};
  }
  os::Spin& spin = os::Spin::of_this_thread();
  if (all.has_progress || cq.size() != 0)
    spin.stop();
  else if (all.awaits_answer_at != never && spin.go_on(all.awaits_answer_at))
    lanes_[cq.home_lane()]->on_nap();
}

void Engine::arm_cq(Cq& cq, bool solicited_only) {
  cq.arm(solicited_only);
  background_.on_cq_armed();
}

Ref<Qp> Engine::create_qp(Qp::Attributes attributes) {
  auto reservation = reserve(objects_.qps);
  Qp::Number number = lanes_[attributes.lane()]->allocate_number();
  const Qp& qp = reservation.construct(std::move(number), std::move(attributes), objects_.limits);
  if (qp.domain()) xrc_.add(qp.number(), reservation.handle());
  return std::move(reservation).publish();
}

void Engine::modify_qp(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask) {
  lane_of(*qp).modify(qp, wanted, mask, *port_.current());
}

void Engine::destroy(Ref<Srq>& srq) {
  require(objects_.srqs.destroy(srq.handle(), [&](Srq& retiring) {
    if (retiring.domain()) lanes_[retiring.domain()->lane]->evict(retiring);
    srq = {};
  }));
}

void Engine::destroy(Ref<Qp>& qp, std::uint64_t element) {
  if (qp->domain() && xrc_.close_qp(qp, element)) return;
  require(objects_.qps.destroy(qp.handle(), [&](Qp& retiring) {
    lane_of(retiring).evict(retiring);
    qp = {};
  }));
}

}  // namespace verbena

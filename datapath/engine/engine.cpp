#include "engine/engine.hpp"

#include "admin/inventory.hpp"
#include "admin/resources.hpp"
#include "link/ether/ether_link.hpp"
#include "link/udp/udp_link.hpp"
#include "os/log.hpp"
#include "os/random.hpp"

namespace verbena {
namespace {

std::optional<unsigned> polling_core(const Config& config) {
  return config.dpdk ? config.dpdk->polling_core : std::nullopt;
}

void add_counters(CounterReport& report, Lane& lane) {
  lane.peek([&](Scheduler& scheduler, const Links& links) {
    for (const auto& one : links.all())
      add(report.links[one->link().name()], one->link().counters());
    add(report.transport, scheduler.context().counters);
  });
}

// Opens an output file, if the user named one. A failure is only logged, so that the device still
// opens without the file.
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
               std::unique_ptr<Platform> platform, AddressSpace* address_space)
    : platform_{std::move(platform)},
      port_{config, [this](const Port& port) { connector_.follow(port); }},
      counters_file_{open_if_named(config.counters, CounterReport::open)},
      registry_{config.home(),
                config.trace ? fabric::Numbering::repeatable : fabric::Numbering::random},
      objects_{config.limits, config.seed, address_space},
      capture_{open_if_named(
          config.pcap,
          [](const auto& file) { return std::make_unique<capture::CaptureFile>(file); })},
      peers_{fabric::random_process_id(), registry_, lane_count, !config.faults.packets.any()},
      dpdk_claims_{config.dpdk ? dpdk::claim_port(*config.dpdk) : std::vector<os::Fd>{}},
      lanes_{{objects_, {registry_, peers_}, *platform_}, wire_lanes(config, modules)},
      lease_{lanes_, polling_core(config).has_value()},
      control_{offer_control(config)},
      progress_thread_{lanes_, lease_, jobs(), polling_core(config)} {
  port_.follow(network(), os::now());
  port_.announce();
}

Engine::~Engine() { on_exit(); }

std::vector<Lane::Wiring> Engine::wire_lanes(const Config& config,
                                             const std::filesystem::path& modules) {
  std::vector<Lane::Wiring> lanes(lane_count);
  lanes.front().inbox = &gsi_inbox_;
  if (config.dpdk) {
    const auto nic = std::make_shared<ether::SharedNic>(dpdk::open_as_guest(modules, *config.dpdk));
    for (unsigned lane = 0; lane < lane_count; ++lane)
      lanes[lane].links.network = std::make_unique<ether::EtherLink>(*config.dpdk, nic, lane);
  } else if (!config.netdev.empty()) {
    const auto readable = std::make_shared<const os::Epoll>();
    for (unsigned lane = 0; lane < lane_count; ++lane)
      lanes[lane].links.network = std::make_unique<udp::UdpLink>(
          config.netdev, registry_, endpoint_of(peers_.id(), lane), readable);
  }

  std::uint64_t seed = config.faults.seed.value_or(os::random<std::uint32_t>()) * lane_count;
  for (Lane::Wiring& lane : lanes) {
    lane.links.faults = config.faults.packets;
    lane.links.seed = seed++;
    lane.links.capture = capture_.get();
    lane.observer = &error_log_;
    if (config.trace) lane.trace = {os::log_trace, config.trace->only};
  }
  return lanes;
}

std::optional<Control> Engine::offer_control(const Config& config) {
  if (config.is_isolated) return std::nullopt;
  return Control{[this](const std::string& request) { return answer(request); }};
}

std::vector<ProgressThread::Job> Engine::jobs() {
  const auto follow_interfaces = [this](Time) {
    port_.current();
    return never;
  };
  const auto answer_command = [this](Time) {
    control_->serve();
    return never;
  };
  const auto answer_query = [this](Time) {
    queries_.serve();
    return never;
  };
  return {{port_.fd(), follow_interfaces},
          {.run = [this](Time now) { return port_.follow(network(), now); }, .due = {}},
          {control_ ? control_->fd() : -1, answer_command},
          {queries_.fd(), answer_query},
          {cm_.fd(), [this](Time) { return cm_.run(); }}};
}

void Engine::on_exit() noexcept {
  try {
    cm_.on_exit();
    for (const auto& lane : lanes_)
      lane->update([](Scheduler& scheduler, const Links& links) {
        for (const auto& link : links.all()) link->on_exit(scheduler.context().now);
      });
    totals_.update();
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
    for (const auto& lane : lanes_) add_counters(report, *lane);
    if (const os::Fd file = std::move(counters_file_)) report.append_to(file);
  } catch (const std::exception& error) {
    os::log(error.what());
  }
}

CounterReport Engine::counters() const {
  CounterReport report{.failed_verbs = failed_verbs_};
  for (const auto& lane : lanes_) lane->inspect([&](Scheduler&) { add_counters(report, *lane); });
  return report;
}

void Engine::wait_for_lanes() const {
  for (const auto& lane : lanes_) lane->inspect([](Scheduler&) {});
}

std::string Engine::answer(const std::string& request) {
  if (request == "ls") return take_inventory(objects_, lanes_, cm_.ids());
  if (request != "stat") return event_injector_.inject(InjectRequest::parse(request));

  CounterReport report = counters();
  auto& qps = report.qps.emplace();
  for (const Handle<Qp> handle : objects_.qps.handles())
    if (const Ref<Qp> qp = objects_.qps.find(handle); qp && qps.size() < most_listed)
      qps[qp->number()] = lane_of(*qp).inspect([&](Scheduler&) { return qp->counters(); });
  return report.to_json();
}

std::vector<Resource> Engine::answer(Query query) {
  if (query == Query::resources) return list_resources(objects_, lanes_, cm_.ids());
  totals_.update();
  return {};
}

DeviceCounters Engine::device_counters() {
  const CounterReport report = counters();
  DeviceCounters sum{.transport = report.transport, .cm = cm_.counters()};
  for (const auto& [name, link] : report.links) add(sum.link, link);
  return sum;
}

Ref<Ah> Engine::create_ah(Handle<Pd> pd, const ibv_ah_attr& address) {
  const Destination destination = port_.current()->resolve(address, wire::Service::ud);
  if (!destination.is_local) network()->check_route(destination.route);
  return create(objects_.ahs, Ah{depend_on(objects_.pds, pd), destination});
}

Ref<Cq> Engine::create_cq(Cq::Attributes attributes) {
  const auto lane = static_cast<unsigned>(next_lane_.fetch_add(1) % lanes_.size());
  return create(objects_.cqs, std::move(attributes), objects_.limits, lane);
}

void Engine::arm_cq(Cq& cq, bool solicited_only) {
  poller_.arm(cq, solicited_only);
  if (cq.has_channel()) progress_thread_.stop_spinning();
}

Ref<Qp> Engine::create_qp(Qp::Attributes attributes) {
  auto reservation = reserve(objects_.qps);
  Qp::Number number = qp_numbers_.allocate(attributes.lane());
  const Qp& qp = reservation.construct(std::move(number), std::move(attributes), objects_.limits);
  if (qp.domain()) xrc_.add(qp.number(), reservation.handle());
  return std::move(reservation).publish();
}

void Engine::modify_qp(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask) {
  connector_.modify(qp, wanted, mask, *port_.current());
  if (wanted.qp_state == IBV_QPS_RTR) platform_->raise_progress_thread();
}

ibv_qp_attr Engine::query_qp(const Qp& qp) {
  return lane_of(qp).inspect([&](Scheduler& scheduler) { return scheduler.query(qp); });
}

void Engine::destroy(Ref<Srq>& srq) {
  require(objects_.srqs.destroy(srq.handle(), [&](Srq& retiring) {
    if (retiring.domain())
      lanes_[retiring.domain()->lane]->inspect([&](Scheduler& in) { in.evict(retiring); });
    srq = {};
  }));
}

void Engine::destroy(Ref<Qp>& qp, std::uint64_t element) {
  if (qp->domain() && xrc_.close_qp(qp, element)) return;
  require(objects_.qps.destroy(qp.handle(), [&](Qp& retiring) {
    connector_.disconnect(retiring);
    qp = {};
  }));
}

}  // namespace verbena

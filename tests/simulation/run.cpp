#include "simulation/run.hpp"

namespace verbena::simulation {
namespace {

void trace(Time now, const Network::Frame& frame) {
  wire::Packet packet;
  if (!parse(frame.packet(), packet)) return;
  const wire::Route& route = frame.envelope.route;
  fmt::print(
      "{:10.3f} us  host {} to {}  QP {:#05x}  opcode {:#04x}  PSN {:8}  syndrome {}/{:<2}  {} "
      "bytes\n",
      std::chrono::duration<double, std::micro>{now.time_since_epoch()}.count(),
      host_at(route.source), host_at(route.destination),
      static_cast<std::uint32_t>(packet.bth.destination), static_cast<int>(packet.bth.opcode),
      packet.bth.psn.value(), static_cast<int>(packet.aeth.syndrome.kind),
      packet.aeth.syndrome.value, packet.payload.size());
}

}  // namespace

Run::Run(std::uint64_t seed, bool is_traced) : is_traced_{is_traced}, chance_{seed} {
  const unsigned host_count = 2 + chance_.below(max_hosts - 1);
  for (unsigned number = 0; number < host_count; ++number)
    hosts_.emplace_back(number, network_, chance_);

  for (auto port = static_cast<std::uint16_t>(1 + chance_.below(4)); port > 0; --port) {
    const Terms terms{chance_, port};
    const unsigned caller = chance_.below(host_count);
    const unsigned callee = (caller + 1 + chance_.below(host_count - 1)) % host_count;
    End& active = ends_.emplace_back(hosts_[caller], network_, chance_, terms, true);
    End& passive = ends_.emplace_back(hosts_[callee], network_, chance_, terms, false);
    active.meet(passive);
    passive.meet(active);
  }
}

std::uint64_t Run::play(Tally& tally) {
  run_until_quiet();
  for (const End& end : ends_) end.expect_work_finished();
  for (const End& end : ends_) tally["connections cut short"] += end.was_cut_short() ? 1 : 0;

  now_ = std::max(now_, network_.calm_at());
  step();
  for (std::size_t first = 0; first < ends_.size(); first += 2) {
    const std::size_t side = chance_.below(2);
    ends_[first + (ends_[first + side].can_hang_up() ? side : 1 - side)].hang_up(now_);
  }
  run_until_quiet();
  for (const End& end : ends_) end.expect_work_finished();
  for (const End& end : ends_) end.expect_to_have_heard();

  for (End& end : ends_) end.destroy_all(now_);
  run_until_quiet();
  for (const End& end : ends_) end.expect_memory_as_modelled();
  for (Host& host : hosts_) host.expect_nothing_left();
  count(tally);
  return network_.digest();
}

Time Run::next_turn() {
  Time next = network_.next_arrival();
  for (Host& host : hosts_) next = std::min(next, host.next_turn());
  for (const End& end : ends_) next = std::min(next, end.next_turn());
  return next;
}

void Run::step() {
  for (Host& host : hosts_) host.set_time(now_);
  while (const auto frame = network_.receive()) {
    if (is_traced_) trace(now_, *frame);
    hosts_.at(host_at(frame->envelope.route.destination)).receive(*frame);
  }
  for (End& end : ends_) end.poll(now_);
  for (Host& host : hosts_) host.run();
  flush();
  for (End& end : ends_) end.run(now_);
  flush();
}

void Run::flush() {
  for (End& end : ends_) end.poll(now_);
  network_.flush();
  for (Host& host : hosts_) host.on_network_flushed();
  for (End& end : ends_) end.poll(now_);
}

// Steps until nothing is left to do. Each step is a little late, so that packets arrive in bursts.
void Run::run_until_quiet() {
  constexpr unsigned far_more_than_any_needs = 1'000'000;
  step();
  for (unsigned steps = 0; next_turn() != never; ++steps) {
    expect(steps < far_more_than_any_needs, "the traffic never ends");
    now_ = std::max(now_, next_turn()) + 100ns + chance_.up_to(3us);
    step();
  }
}

void Run::count(Tally& tally) {
  TransportCounters sum;
  for (Host& host : hosts_) add(sum, host.scheduler.context().counters);
  tally["replays of a READ or atomic"] += sum.replayed_requests;
  tally["RNR retries exhausted"] += sum.retry_rnr_exceeded_err;
  tally["retries exhausted"] += sum.retry_exceeded_err;
  tally["timeouts"] += sum.local_ack_timeout_err;
  tally["sequence NAKs"] += sum.rcvd_seq_err;
  tally["probes"] += sum.probes_sent;
  tally["early packets used"] += sum.recovered_pkts;
  tally["congestion notices"] += sum.rp_cnp_handled;
  tally["corrupt packets"] += network_.corrupt_packets();
  for (const End& end : ends_) {
    tally["hosts killed on a sound network"] +=
        end.has_killed_its_host() && !network_.has_done_harm() ? 1 : 0;
    tally["PSN wraps"] += end.has_wrapped_psn() ? 1 : 0;
    tally["requests that succeeded"] += end.successes();
  }
}

}  // namespace verbena::simulation

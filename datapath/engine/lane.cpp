#include "engine/lane.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "engine/explainer.hpp"
#include "os/log.hpp"
#include "os/mapping.hpp"

namespace verbena {
namespace {

// A full link does not say when it has room again. We try again after as long as it has been full.
constexpr Duration soonest_retry = 20us;
constexpr Duration latest_retry = 2ms;

// A program with this many requests under way on a QP is streaming, and waits for no single one.
// Its posts gather, and share one trip through the link. They leave at the latest when the lane is
// next run, so only the posts of a program that polls gather.
constexpr std::uint32_t stream_depth = 8;
constexpr std::uint32_t most_gathered = 16;
// A program that posts so many without running the lane leaves its ACKs unread, and its peer would
// wake the background thread for them. So such a post does what a poll does.
constexpr std::uint32_t most_posts_between_runs = 128;

// The start of a long packet can be on its way from another core while its headers are checked.
// GCC drops a call to a function that only prefetches.
[[gnu::always_inline]] inline void prefetch_payload(Bytes packet) {
  constexpr std::size_t lead = 12 * shm::cache_line;
  if (packet.size() <= lead) return;
  for (std::size_t at = shm::cache_line; at <= lead; at += shm::cache_line)
    __builtin_prefetch(&packet[at]);
}

}  // namespace

Lane::Lane(Objects& objects, shm::Registry& registry, Wiring wiring,
           const os::EventFd& background_alarm)
    : registry_{registry},
      background_alarm_{background_alarm},
      links_{registry, std::move(wiring.links)},
      router_{registry, links_},
      scheduler_{objects, router_, os::guarded_copy},
      switchboard_{registry, links_.shm(), links_.network(), wiring.inbox} {
  scheduler_.world().is_captured = links_.tap() != nullptr;
  scheduler_.world().witness = wiring.witness;
}

// No number of a block is given twice. The block returns to the registry with its last QP.
Qp::Number Lane::allocate_number() {
  std::scoped_lock lock{mutex_};
  if (!numbers_ || numbers_used_ == shm::Registry::block_size) {
    numbers_ = lease();
    numbers_used_ = 0;
  }
  return {numbers_->qpn(numbers_used_++), numbers_};
}

std::shared_ptr<const shm::Registry::Block> Lane::lease_block() {
  std::scoped_lock lock{mutex_};
  return lease();
}

std::shared_ptr<const shm::Registry::Block> Lane::lease() {
  auto block = registry_.lease(links_.shm().endpoint());
  if (network()) links_.network()->on_new_claim();
  return block;
}

void Lane::listen_at_new_addresses() {
  std::scoped_lock lock{mutex_};
  follows_addresses_ = network() != nullptr;
}

void Lane::on_links_used() {
  scheduler_.world().now = os::now();
  flush_links();
  hand_over();
  if (network()) background_alarm_.set();  // There may be a new socket to watch.
}

void Lane::follow(const Port& port) {
  std::scoped_lock lock{mutex_};
  scheduler_.world().port_mtu = mtu_of(port);
  for (const auto& link : links_.all()) link->set_down(!port.is_enabled());
  if (!network()) return;
  background_alarm_.set();  // There may be new sockets to watch.
  links_.network()->follow_interface(port.netdev().index, port.netdev().addresses);
  if (follows_addresses_) listen(port);
}

void Lane::modify(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask, const Port& port) {
  std::scoped_lock lock{mutex_};
  World& world = scheduler_.world();
  world.now = os::now();
  send_gathered();
  const ibv_qp_attr attr = modified(qp->type(), world.objects.limits, qp->attr(), wanted, mask);
  if (qp->type() == IBV_QPT_UD && attr.qp_state == IBV_QPS_RTR && network() &&
      !std::exchange(has_datagram_qps_, true))
    listen(port);
  const ibv_qp_state before = qp->state();
  scheduler_.modify(qp, attr, mask & IBV_QP_AV ? connect(*qp, attr, port) : Scheduler::Peer{});
  explain_transition(*qp, before);
  flush_links();
  hand_over();
}

Scheduler::Peer Lane::connect(const Qp& qp, const ibv_qp_attr& attr, const Port& port) {
  auto [route, is_local] = port.resolve(attr.ah_attr, qp.service());
  const wire::Qpn peer{attr.dest_qp_num};
  if (links_.tap()) links_.tap()->on_connect(qp.number(), route);
  if (is_local) return {links_.open_local_path(route, peer), {Links::shm_index}};

  if (bytes_of(attr.path_mtu) > mtu_of(port))
    throw Error{EINVAL, "path MTU {} does not fit the link to {}; use the port's active MTU, {}",
                bytes_of(attr.path_mtu), route.destination.to_string(), mtu_of(port)};
  background_alarm_.set();  // There may be a new socket to watch.
  if (is_reliable(qp.service())) route.invite_marks();
  return {links_.open_network_path(route, peer),
          {Links::network_index, {.source = route.destination}}};
}

// Without the network, a UD QP is still of use within this host. So it is told, and not refused.
void Lane::listen(const Port& port) {
  follows_addresses_ = true;
  background_alarm_.set();
  try {
    for (const Port::GidEntry& entry : port.gids())
      if (!entry.is_empty()) links_.network()->listen(entry.gid);
  } catch (const Error& error) {
    os::log(fmt::format("datagrams from other hosts cannot reach this process: {}", error.what()));
  }
}

ibv_qp_attr Lane::query(const Qp& qp) {
  std::scoped_lock lock{mutex_};
  return scheduler_.query(qp);
}

bool Lane::fail(Qp& qp, Fault fault) {
  std::scoped_lock lock{mutex_};
  if (qp.state() == IBV_QPS_RESET || qp.state() == IBV_QPS_ERR) return false;
  scheduler_.fail(qp, fault);
  flush_links();
  hand_over();
  return true;
}

// In RESET it has no completions, and gets none from whoever still holds a reference.
void Lane::evict(Qp& qp) {
  std::scoped_lock lock{mutex_};
  send_gathered();
  scheduler_.remove(qp);
  qp.apply({});
  if (links_.tap()) links_.tap()->on_destroy(qp.number());
  flush_links();
  hand_over();
}

void Lane::evict(const Srq& srq) {
  std::scoped_lock lock{mutex_};
  scheduler_.evict(srq);
}

void Lane::evict(const Mr& mr) {
  std::scoped_lock lock{mutex_};
  scheduler_.world().keys.evict(mr);
}

void Lane::evict(const Mw& mw) {
  std::scoped_lock lock{mutex_};
  scheduler_.world().keys.evict(mw);
}

void Lane::open(Qp& qp, Qp::Opener opener) {
  std::scoped_lock lock{mutex_};
  qp.open(std::move(opener));
}

bool Lane::close(Qp& qp, std::uint64_t element) {
  std::scoped_lock lock{mutex_};
  return qp.close(element);
}

Hold Lane::attach(const wire::Gid& group, wire::Qpn qpn) {
  Hold hold = hold_until([this, group, qpn] { detach(group, qpn); });
  std::scoped_lock lock{mutex_};
  if (!memberships_.contains(group)) {
    std::vector<Hold> on_each_link;
    for (const auto& link : links_.all()) on_each_link.push_back(link->link().join(group));
    memberships_.emplace(group, std::move(on_each_link));
    background_alarm_.set();  // There may be a new socket to watch.
  }
  scheduler_.attach(group, qpn);
  return hold;
}

void Lane::detach(const wire::Gid& group, wire::Qpn qpn) {
  std::scoped_lock lock{mutex_};
  scheduler_.detach(group, qpn);
  if (!scheduler_.has_members(group) && memberships_.erase(group) != 0) background_alarm_.set();
}

[[gnu::flatten]] int Lane::post_send(Qp& qp, ibv_send_wr* list, ibv_send_wr*& refused,
                                     Posting posting) {
  std::scoped_lock lock{mutex_};
  const std::uint32_t ahead = qp.sq().size();
  const int error = qp.post(list, refused, posting);
  if (error != 0) [[unlikely]]
    explain_refusal(qp, "post_send", refused->wr_id, qp.sq().last_refusal());
  if (++posts_since_run_ >= most_posts_between_runs && ahead >= stream_depth) {
    polled_.store(true, std::memory_order_relaxed);
    scheduler_.defer_post_send(qp);
    run();
    hand_over();
    return error;
  }
  if (ahead >= stream_depth && polled_.load(std::memory_order_relaxed)) {
    scheduler_.defer_post_send(qp);
    if (gathered_++ == 0) hand_over();
    if (gathered_ < most_gathered) return error;
  }
  // Reading the clock is slow, and only links that can lose packets need send times. On others a
  // request leaves before its timer starts, and behind other requests no timer starts at all.
  if (ahead == 0 && scheduler_.send_untimed(qp)) links_.shm().publish();
  if (ahead == 0 || !links_.are_lossless()) scheduler_.world().now = os::now();
  scheduler_.on_post_send(qp);
  send_gathered();
  flush_links();
  hand_over();
  return error;
}

void Lane::send_gathered() {
  if (std::exchange(gathered_, 0) != 0) scheduler_.give_turns();
}

[[gnu::flatten]] int Lane::post_recv(Qp& qp, ibv_recv_wr* list, ibv_recv_wr*& refused) {
  std::scoped_lock lock{mutex_};
  const int error = qp.post(list, refused);
  if (error != 0) [[unlikely]]
    explain_refusal(qp, "post_recv", refused->wr_id, qp.rq().last_refusal());
  return error;
}

Lane::Poll Lane::poll() {
  polled_.store(true, std::memory_order_relaxed);
  const std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock) return {false, os::now()};  // The other thread may need this processor.
  const bool progress = run();
  hand_over();
  return {progress, scheduler_.awaits_an_answer() ? scheduler_.world().now : never};
}

void Lane::add_counters_unlocked(CounterReport& report) {
  for (const auto& one : links_.all())
    add(report.links[one->link().name()], one->link().counters());
  add(report.transport, scheduler_.world().counters);
}

void Lane::on_exit() {
  std::scoped_lock lock{mutex_};
  send_gathered();
  for (const auto& link : links_.all()) link->on_exit(os::now());
}

bool Lane::serve_peers() {
  std::scoped_lock lock{mutex_};
  scheduler_.world().now = os::now();
  for (const auto& [serial, receipts] : links_.shm().serve_peers()) {
    for (const wire::Receipt& receipt : receipts) scheduler_.deliver(receipt);
    switchboard_.on_ring_closed(serial);
  }
  return run();
}

bool Lane::try_run() {
  const std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock) return false;
  sleep_ = {};
  return run();
}

bool Lane::prepare_to_sleep(os::WaitSet& waits) {
  std::scoped_lock lock{mutex_};
  const Time now = os::now();
  for (const auto& link : links_.all())
    if (!link->link().prepare_to_sleep(waits, now)) return false;

  sleep_ = {has_work(), next_deadline()};
  waits.add(sleep_.until);
  if (has_work()) waits.add(now + std::clamp(now - last_progress_, soonest_retry, latest_retry));
  return true;
}

// Receives before it looks at timers, so that an answer which has come is never taken for lost.
[[gnu::flatten]] bool Lane::run() {
  World& world = scheduler_.world();
  world.now = os::now();
  const std::uint64_t sent_before = world.packets_sent;
  bool progress = false;
  for (unsigned index = 0; index < links_.all().size(); ++index) {
    while (receive(index)) {
      progress = true;
      if (!links_.all()[index]->link().has_more()) break;
    }
  }
  scheduler_.run();
  gathered_ = posts_since_run_ = 0;
  flush_links();

  progress = progress || world.packets_sent != sent_before;
  if (progress) last_progress_ = world.now;
  return progress;
}

bool Lane::receive(unsigned link_index) {
  fault::FaultyLink& link = *links_.all()[link_index];
  const auto arrivals = link.receive(scheduler_.world().now);
  if (arrivals.empty()) return false;
  if (links_.tap()) [[unlikely]]
    links_.tap()->on_arrivals(arrivals);

  LinkCounters& counters = link.link().counters();
  wire::Packet packet;
  for (const Arrival& arrival : arrivals) {
    prefetch_payload(arrival.packet);
    if (!parse(arrival.packet, packet)) [[unlikely]] {
      ++counters.malformed_pkts;
      continue;
    }
    deliver(arrival, packet, link_index);
    if (arrival.is_bounce()) continue;
    ++counters.rcvd_pkts;
    counters.rcvd_bytes += arrival.packet.size();
  }
  link.release();
  return true;
}

// Only on shared memory may a packet wait for a receive, since only there can its sender be paused.
void Lane::deliver(const Arrival& arrival, const wire::Packet& packet, unsigned link_index) {
  const unsigned origin = arrival.kind == Arrival::Kind::direct ? link_index : Links::network_index;
  if (origin == links_.all().size()) [[unlikely]] {  // We have not been asked to serve the network.
    ++scheduler_.world().counters.stray_pkts;
    return;
  }
  if (arrival.is_bounce() ||
      !scheduler_.deliver(packet, {origin, arrival.route}, origin == Links::shm_index)) [[unlikely]]
    switchboard_.take(arrival, packet, links_.all()[link_index]->link(), scheduler_.world());
}

void Lane::flush_links() {
  backlogged_links_ = 0;
  link_deadline_ = never;
  for (unsigned index = 0; index < links_.all().size(); ++index) {
    fault::FaultyLink& link = *links_.all()[index];
    if (!link.flush(scheduler_.world().now)) backlogged_links_ |= 1U << index;
    link_deadline_ = std::min(link_deadline_, link.deadline());
  }
  links_.shm().pause(scheduler_.world().backlogged_qps);
  scheduler_.on_links_flushed(backlogged_links_);
}

// The program may never call again, so the background thread must know of all that is left to do.
void Lane::hand_over() {
  if (next_deadline() >= sleep_.until && !has_work()) return;
  if (!std::exchange(sleep_.watched, true)) background_alarm_.set();
}

}  // namespace verbena

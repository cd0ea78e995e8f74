#include "dispatch/rx_dispatcher.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/tuning.hpp"

namespace verbena {
namespace {

// Fetches the start of a long payload from the other core's cache while the headers are checked. It
// must be inlined, since GCC drops a call to a function that only prefetches.
[[gnu::always_inline]] inline void prefetch_payload(Bytes packet) {
  constexpr std::size_t lead = 12 * shm::cache_line;
  if (packet.size() <= lead) return;
  for (std::size_t at = shm::cache_line; at <= lead; at += shm::cache_line)
    __builtin_prefetch(&packet[at]);
}

}  // namespace

fabric::Endpoint addressee_of(const wire::Mad& mad, fabric::Registry& registry, bool from_network) {
  if (!mad.ip()) return registry.find(mad.recipient);
  return registry.ports().listener_of(*mad.service(), mad.ip()->destination, from_network);
}

bool RxDispatcher::receive() {
  bool has_received = false;
  for (unsigned index = 0; index < links_.all().size(); ++index) {
    for (Received received; receive_from(index, received);) {
      has_received = true;
      if (!should_go_on(links_.all()[index]->link(), received)) break;
    }
  }
  if (links_.shm().closed_rings().empty()) [[likely]]
    return has_received;
  report_closed_rings();
  return true;
}

// Several bursts of long messages can share one ACK. Short messages cannot, since they would use up
// the receives before the program could post them again.
bool RxDispatcher::should_go_on(const Link& link, Received received) {
  const bool are_long = received.packets >= received.messages * tuning::long_message_packets;
  return link.has_more() || (are_long && received.packets < link.packets_per_ack());
}

bool RxDispatcher::receive_from(unsigned link_index, Received& received) {
  fault::FaultyLink& link = *links_.all()[link_index];
  const auto arrivals = link.receive(scheduler_.context().now);
  if (arrivals.empty()) return false;
  if (links_.tap()) [[unlikely]]
    links_.tap()->on_arrivals(arrivals);

  LinkCounters& counters = link.link().counters();
  wire::Packet packet;
  for (const Arrival& arrival : arrivals) {
    // A network link has just read the payload, to check its ICRC.
    if (link_index == Links::shm_index) prefetch_payload(arrival.packet);
    if (!parse(arrival.packet, packet)) [[unlikely]] {
      ++counters.malformed_pkts;
      continue;
    }
    deliver(arrival, packet, link_index);
    received.messages += packet.info.is_last() ? 1 : 0;
    if (arrival.is_icmp_error()) continue;
    ++counters.rcvd_pkts;
    counters.rcvd_bytes += arrival.packet.size();
  }
  received.packets += arrivals.size();
  link.release();
  return true;
}

void RxDispatcher::deliver(const Arrival& arrival, const wire::Packet& packet,
                           unsigned link_index) {
  const unsigned origin = arrival.kind == Arrival::Kind::direct ? link_index : Links::network_index;
  // A relayed packet, in a process that has no network link.
  if (origin == links_.all().size()) [[unlikely]] {
    ++scheduler_.context().counters.stray_pkts;
    return;
  }
  if (arrival.is_icmp_error() || !scheduler_.deliver(packet, {origin, arrival.route})) [[unlikely]]
    deliver_elsewhere(arrival, packet, links_.all()[link_index]->link());
}

void RxDispatcher::deliver_elsewhere(const Arrival& arrival, const wire::Packet& packet,
                                     Link& link) {
  std::optional<wire::Mad> mad;
  if (packet.bth.destination == wire::gsi_qpn && !(mad = parse_mad(packet))) {
    ++link.counters().malformed_pkts;
    return;
  }

  if (&link == links_.network() && arrival.kind == Arrival::Kind::direct) {
    const fabric::Endpoint owner =
        mad ? addressee_of(*mad, registry_, true) : registry_.find(packet.bth.destination);
    if (owner != fabric::Endpoint::none && owner != links_.shm().endpoint())
      return relay(arrival, owner);
  }

  const std::uint32_t ring = arrival.kind == Arrival::Kind::direct ? arrival.ring : 0;
  if (!mad || !inbox_ || !inbox_->put({mad, arrival.kind, arrival.route, ring})) drop(packet);
}

void RxDispatcher::drop(const wire::Packet& packet) {
  TaskContext& context = scheduler_.context();
  ++context.counters.stray_pkts;
  if (const wire::Qpn qpn = packet.bth.destination; context.trace && context.trace->follows(qpn))
    context.trace->note(qpn, "PSN {:#08x} is dropped, as the QP has no tasks",
                        packet.bth.psn.value());
}

void RxDispatcher::relay(const Arrival& arrival, fabric::Endpoint owner) {
  links_.network()->on_misdelivery();
  try {
    links_.shm().relay(arrival, owner, scheduler_.context().now);
    ++scheduler_.context().counters.relayed_pkts;
  } catch (const Error&) {  // The rest of the burst must still be delivered.
    ++links_.shm().counters().send_err;
  }
}

void RxDispatcher::report_closed_rings() {
  for (const auto& [serial, receipts] : std::exchange(links_.shm().closed_rings(), {})) {
    for (const wire::Receipt& receipt : receipts) scheduler_.deliver(receipt);
    if (inbox_) inbox_->put({.ring = serial});
  }
}

}  // namespace verbena

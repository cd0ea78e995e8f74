#include "link/shm/shm_link.hpp"

#include <sys/epoll.h>

#include <array>

#include "link/shm/rendezvous.hpp"
#include "link/shm/sanitizer.hpp"
#include "os/log.hpp"
#include "os/random.hpp"
#include "os/uncancellable.hpp"

namespace verbena::shm {
namespace {

constexpr std::size_t receive_burst = 32;
constexpr std::size_t most_strangers = 16;

// A relayed packet follows this word, which starts with an opcode that does not exist.
constexpr std::array<std::byte, relay_mark_size> relay_mark{std::byte{0xff}};
// There is no connection whose end would close a relay's ring.
constexpr Duration relay_lifetime = 10s;

bool is_bare_packet(std::byte opcode) {
  return opcode != relay_mark[0] &&
         service_of(static_cast<wire::Opcode>(opcode)) != wire::Service::ud;
}

}  // namespace

Arrival arrival_of(Bytes record, std::uint32_t ring) {
  const std::byte opcode = record[0];
  if (is_bare_packet(opcode)) return {record};
  const std::size_t start = opcode == relay_mark[0] ? relay_mark.size() : 0;

  wire::Grh grh;  // NOLINT(*-member-init): set before it is read.
  if (record.size() < start + grh.size()) return {};
  std::ranges::copy(record.last(grh.size()), grh.begin());
  const auto route = wire::parse_grh(grh);
  if (!route) return {};
  return {record.first(record.size() - grh.size()).subspan(start), *route,
          start == 0 ? Arrival::Kind::direct : Arrival::Kind::relayed, ring};
}

Endpoint random_endpoint() { return Endpoint{os::random<std::uint64_t>() | 1}; }

class ShmLink::ShmPath final : public LinkPath {
 public:
  ShmPath(ShmLink& link, std::shared_ptr<Outbound> ring, wire::Qpn peer,
          std::optional<wire::Grh> grh = {})
      : link_{link}, ring_{std::move(ring)}, peer_{peer}, grh_{grh} {}
  ShmPath(const ShmPath&) = delete;
  ~ShmPath() override {
    if (!grh_) ring_->withdraw_receipts(peer_);
  }

  [[gnu::flatten]] std::size_t lend(std::span<wire::Buffer> buffers) override {
    if (ring_->is_paused(peer_)) [[unlikely]]
      return 0;
    if (!ring_->is_linked()) link_.unread_.push_back(*ring_);
    const std::size_t lent = ring_->lend(buffers, grh_ ? Bytes{*grh_} : Bytes{});
    waits_for_ = ring_->position();
    return lent;
  }

  // A full ring is the real limit.
  std::uint32_t window(std::uint32_t /*mtu*/) const override { return 1U << 14; }
  bool can_be_overrun() const override { return false; }
  void leave_receipt(wire::Qpn responder, wire::Psn psn) override {
    ring_->leave_receipt({peer_, responder, psn});
  }
  void publish() override { ring_->publish(); }
  bool wants_streaming() const override { return ring_->wants_streaming(); }

  bool is_waiting_for_peer() override { return ring_->is_unread_by_live_peer(waits_for_); }
  bool may_lose() const override { return !ring_->is_lossless(); }
  bool ends_in_this_process() const override { return ring_->ends_in_this_process(); }

 private:
  ShmLink& link_;
  std::shared_ptr<Outbound> ring_;
  const wire::Qpn peer_;
  const std::optional<wire::Grh> grh_;
  std::uint64_t waits_for_ = 0;  // The end of our last packet, or of those that kept it out.
};

ShmLink::ShmLink(Registry& registry, Endpoint endpoint, bool is_lossless)
    : registry_{registry},
      endpoint_{endpoint},
      is_lossless_{is_lossless},
      epoll_{epoll_create1(EPOLL_CLOEXEC), "create an epoll set"} {
  open_door();
  arrivals_.reserve(receive_burst);
}

void ShmLink::open_door() {
  os::Fd listener = listen_at(endpoint_);
  watch(listener, nullptr);
  listener_ = std::move(listener);
}

// A peer that is left waiting would take us for slow, and wait for ever. Closing the listener hangs
// up on it, and needs no descriptor.
void ShmLink::accept_peers() try {
  for (std::size_t taken = 0; taken < most_strangers; ++taken) {
    os::Fd peer = accept_peer(listener_);
    if (!peer) break;
    auto inbound = std::make_unique<Inbound>(std::move(peer), ++last_serial_, is_lossless_);
    watch(inbound->socket(), inbound.get());
    inbound_.push_back(std::move(inbound));
  }
  limit_strangers();
} catch (const std::exception& error) {
  os::log(error.what());
  listener_ = {};
  open_door();
}

// Another user's process may be a member whose greeting is on its way. But those that stay silent
// must not use up our descriptors.
void ShmLink::limit_strangers() {
  std::size_t strangers = 0;
  for (std::size_t index = inbound_.size(); index-- > 0;) {
    Inbound& inbound = *inbound_[index];
    if (inbound.ring() || user_of(inbound.socket()) == registry_.user()) continue;
    inbound.on_readable(false, key_);
    if (!inbound.ring() && ++strangers > most_strangers) inbound.turn_away();
  }
}

std::vector<ShmLink::ClosedRing> ShmLink::serve_peers() {
  std::array<epoll_event, 32> events{};
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) {
    if (auto* inbound = static_cast<Inbound*>(event.data.ptr))
      inbound->on_readable((event.events & (EPOLLHUP | EPOLLERR)) != 0, key_);
    else
      accept_peers();
  }
  if (!paused_.empty()) announce(paused_);  // There may be a new ring.
  if (!arrivals_.empty()) return {};        // Packets in some ring are still in use.
  return drop_finished();
}

void ShmLink::announce(const wire::PausedQps& qps) {
  for (const auto& inbound : inbound_)
    if (RingReader* ring = inbound->ring()) ring->pause(qps);
}

std::unique_ptr<LinkPath> ShmLink::open_path(const wire::Route& /*route*/, wire::Qpn peer) {
  return std::make_unique<ShmPath>(*this, ring_to(registry_.find(peer)), peer);
}

std::unique_ptr<LinkPath> ShmLink::open_datagram_path(const wire::Route& route, Endpoint peer,
                                                      wire::Qpn qpn) {
  return std::make_unique<ShmPath>(*this, ring_to(peer), qpn, grh_of(route, 0));
}

void ShmLink::relay(const Arrival& arrival, Endpoint owner, Time now) {
  if (now >= renew_relays_at_) {
    previous_relays_ = std::exchange(relays_, {});
    renew_relays_at_ = now + relay_lifetime;
  }
  std::shared_ptr<Outbound>& ring = relays_[owner];
  if (!ring) ring = ring_to(owner);
  wire::Buffer buffer{.size =
                          static_cast<std::uint32_t>(relay_mark.size() + arrival.packet.size())};
  if (ShmPath{*this, ring, {}, grh_of(arrival.route, 0)}.lend({&buffer, 1}) == 0) {
    ++counters().send_err;
    return;
  }
  std::ranges::copy(arrival.packet, std::ranges::copy(relay_mark, buffer.data).out);
}

std::shared_ptr<Outbound> ShmLink::ring_to(Endpoint endpoint) {
  const os::Uncancellable uncancellable;  // Posting a datagram may lead here.
  if (!listener_) open_door();
  std::shared_ptr<Outbound> ring = outbound_[endpoint].lock();
  if (ring && !ring->is_closed()) return ring;
  os::Fd socket = connect_to(endpoint, registry_.user());
  if (ring && !socket) return ring;

  std::erase_if(outbound_, [](const auto& entry) { return entry.second.expired(); });
  outbound_[endpoint] = ring =
      std::make_shared<Outbound>(endpoint, std::move(socket), key_, counters());
  return ring;
}

std::span<const Arrival> ShmLink::receive() {
  arrivals_.clear();
  // Goes on from where the last burst ended, so that one busy peer cannot starve the rest.
  for (std::size_t left = inbound_.size(); left > 0 && arrivals_.size() < receive_burst; --left) {
    if (++next_inbound_ >= inbound_.size()) next_inbound_ = 0;
    Inbound& inbound = *inbound_[next_inbound_];
    RingReader* ring = inbound.ring();
    while (ring && arrivals_.size() < receive_burst) {
      const Bytes packet = ring->next();
      if (packet.empty()) break;
      if (is_bare_packet(packet[0])) [[likely]]
        arrivals_.emplace_back().packet = packet;
      else
        arrivals_.push_back(arrival_of(packet, inbound.serial()));
    }
  }
  if (!arrivals_.empty()) after_reading_at(endpoint_);
  return arrivals_;
}

void ShmLink::release() {
  arrivals_.clear();
  for (const auto& inbound : inbound_)
    if (RingReader* ring = inbound->ring()) ring->release();
}

void ShmLink::publish() {
  for (Outbound& ring : unread_) ring.publish();
}

bool ShmLink::flush(Time now) {
  for (auto ring = unread_.begin(); ring != unread_.end();)
    ring = ring->flush(now) ? std::next(ring) : unread_.erase(ring);
  return true;
}

bool ShmLink::prepare_to_sleep(os::WaitSet& /*waits*/, Time /*now*/) {
  return std::ranges::all_of(inbound_, [](const auto& inbound) {
    return !inbound->ring() || inbound->ring()->prepare_to_sleep();
  });
}

void ShmLink::watch(const os::Fd& socket, Inbound* inbound) const {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = inbound}};
  os::check(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.get(), &event), "watch a Unix socket");
}

std::vector<ShmLink::ClosedRing> ShmLink::drop_finished() {
  std::vector<ClosedRing> dropped;
  for (const auto& inbound : inbound_) {
    if (!inbound->is_finished()) continue;
    RingReader* ring = inbound->ring();
    dropped.push_back({inbound->serial()});
    if (ring && !ring->is_broken()) dropped.back().receipts = ring->receipts();
  }
  std::erase_if(inbound_, [&](const auto& inbound) {
    if (std::ranges::count(dropped, inbound->serial(), &ClosedRing::serial) == 0) return false;
    if (inbound->ring() && inbound->ring()->is_broken()) ++counters().malformed_pkts;
    // Closing would not be enough, if a forked child has a copy of the descriptor.
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, inbound->socket().get(), nullptr);
    return true;
  });
  return dropped;
}

}  // namespace verbena::shm

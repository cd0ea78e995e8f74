#include "device/gsi.hpp"

#include "device/qp_numbers.hpp"
#include "os/log.hpp"

namespace verbena {

// Sends MADs along one route. Within this host, a MAD's port or communication ID decides which
// process gets it. If no process owns that port or ID, the MAD goes to our own agent, which rejects
// it as the host's kernel would.
class Gsi::MadSender final : public cm::MadSender {
 public:
  MadSender(Gsi& gsi, const wire::Route& route, bool is_local)
      : gsi_{gsi}, route_{route}, is_local_{is_local} {
    if (is_local) return;
    require(gsi.lane_.network() != nullptr, "the peer is not on this host", ENETUNREACH);
    path_ =
        gsi.open_path([&](Links& links) { return links.open_network_path(route, wire::gsi_qpn); });
  }

  void send(const wire::Mad& mad) override {
    const std::size_t type = mad.body.index();
    ++gsi_.counters.tx_msgs[type];
    if (std::exchange(last_type_, type) == type) ++gsi_.counters.tx_retries[type];
    try {
      if (gsi_.bypasses_lane_) {
        if (!is_local_) gsi_.lane_.network()->send_unlocked(route_, build_mad(mad, gsi_.next_psn_));
        return;
      }
      if (is_local_ && (!path_ || mad.service() || mad.recipient != wire::CommId::none))
        switch_path_to(addressee_of(mad, gsi_.registry_, false));
      gsi_.send(path_, mad);
    } catch (const std::exception& error) {  // The MAD counts as lost, and will be retransmitted.
      os::log(error.what());
    }
  }

  bool is_waiting_for_peer() override {
    return path_ && gsi_.lane_.inspect([&](Scheduler&) { return path_->is_waiting_for_peer(); });
  }

 private:
  void switch_path_to(fabric::Endpoint peer) {
    if (path_ && peer == peer_) return;
    path_ = gsi_.open_path([&](Links& links) {
      return links.open_local_datagram_path(
          route_, peer != fabric::Endpoint::none ? peer : links.shm().endpoint(), wire::gsi_qpn);
    });
    peer_ = peer;
  }

  Gsi& gsi_;
  const wire::Route route_;
  const bool is_local_;
  std::size_t last_type_ = std::variant_npos;
  fabric::Endpoint peer_ = fabric::Endpoint::none;
  // The path keeps its ring open, so that the peer can take the ring's closing as a sign that this
  // process has died.
  SharedPath path_;
};

// Communication IDs are handed out round-robin, from a range with four IDs for each QP that a
// process can have.
wire::CommId Gsi::next_id() {
  constexpr std::uint32_t max_blocks = 4;
  constexpr std::uint32_t per_block = 1U << 16;
  const std::uint32_t block = ids_used_ / per_block % max_blocks;
  if (block == blocks_.size()) blocks_.push_back(claim_block(registry_, lane_));
  return blocks_[block]->comm_id(ids_used_++);
}

std::unique_ptr<cm::MadSender> Gsi::sender_for(const wire::Route& route) {
  return std::make_unique<MadSender>(*this, route, port_.current()->is_local(route.destination));
}

// Opens a path under the lane's lock. The deleter takes that lock too.
template <class Open>
Gsi::SharedPath Gsi::open_path(Open open) {
  return {lane_.update([&](Scheduler&, Links& links) { return open(links); }).release(),
          [this](wire::Path* path) {
            if (!bypasses_lane_) lane_.update([&](Scheduler&, Links&) { delete path; });
          }};
}

void Gsi::send(SharedPath path, const wire::Mad& mad) {
  waiting_.push_back({std::move(path), build_mad(mad, next_psn_),
                      os::now() + cm::duration_of(cm::response_timeout)});
  next_psn_ += 1;
  if (waiting_.size() == 1) send_waiting();
}

void Gsi::send_waiting() {
  const Time now = os::now();
  std::erase_if(waiting_,
                [&](const PendingMad& one) { return try_send(one) || now > one.give_up_at; });
}

bool Gsi::try_send(const PendingMad& pending) {
  return lane_.update([&](Scheduler&, Links&) {
    wire::Buffer buffer{.size = sizeof pending.packet};
    if (pending.path->lend({&buffer, 1}) == 0) return false;
    std::ranges::copy(pending.packet, buffer.data);
    pending.path->on_packet_built(pending.packet);
    return true;
  });
}

}  // namespace verbena

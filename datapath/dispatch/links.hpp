#pragma once

#include <memory>
#include <vector>

#include "link/capture/tap.hpp"
#include "link/fault/faulty_link.hpp"
#include "link/shm/shm_link.hpp"

namespace verbena {

// The links of one lane: shared memory, and at most one that leads to a network. Every packet must
// pass through a FaultyLink, so paths are opened here and not on the links themselves.
class Links {
 public:
  static constexpr unsigned shm_index = 0;
  static constexpr unsigned network_index = 1;

  // What the links of all lanes share.
  struct Shared {
    fabric::Registry& registry;
    shm::PeerTable& peers;
  };
  struct Wiring {
    std::unique_ptr<Link> network;
    fault::PacketFaults faults;
    std::uint64_t seed = 0;  // The seed for the faults.
    capture::CaptureFile* capture = nullptr;
  };

  Links(const Shared& shared, unsigned lane, Wiring wiring);

  // Sends the packets that have been built. Returns a bit for each link that could not send them
  // all.
  unsigned flush(Time now, const wire::PausedQps& paused) {
    unsigned backlogged = 0;
    for (unsigned index = 0; index < all_.size(); ++index)
      if (!all_[index]->flush(now)) backlogged |= 1U << index;
    shm_.pause(paused);
    return backlogged;
  }
  // For a turn that has sent only ACKs, on a lane that will run again soon. It may postpone their
  // doorbell.
  void publish_acks() { shm_.publish_acks(); }
  // When a packet that a fault has delayed is due.
  Time deadline() const { return std::min(all_.front()->deadline(), all_.back()->deadline()); }

  // Asks peers to ring the doorbell. Returns the time by which the links must run even if none
  // does.
  Time prepare_to_sleep(Doorbell doorbell, Time now);
  // Withdraws those requests. `is_polling` says that no other sleep is expected soon.
  void cancel_sleep(bool is_polling) {
    shm_.cancel_doorbells();
    if (is_polling && network_) network_->on_polled();
  }

  shm::ShmLink& shm() { return shm_; }
  // Null if the device serves this host only.
  Link* network() const { return network_.get(); }
  // Null without --pcap.
  capture::Tap* tap() { return tap_ ? &*tap_ : nullptr; }
  bool are_lossless() const { return are_lossless_; }
  std::span<const std::unique_ptr<fault::FaultyLink>> all() const { return all_; }

  std::unique_ptr<wire::Path> open_local_path(const wire::Route& route, wire::Qpn peer) {
    return wrap(shm_index, shm_.open_path(route, peer), route);
  }
  std::unique_ptr<wire::Path> open_local_datagram_path(const wire::Route& route,
                                                       fabric::Endpoint peer, wire::Qpn qpn) {
    return wrap(shm_index, shm_.open_datagram_path(route, peer, qpn), route);
  }
  std::unique_ptr<wire::Path> open_network_path(const wire::Route& route, wire::Qpn peer) {
    return wrap(network_index, network_->open_path(route, peer), route);
  }

 private:
  std::unique_ptr<wire::Path> wrap(unsigned index, std::unique_ptr<LinkPath> path,
                                   const wire::Route& route);

  shm::ShmLink shm_;
  const std::unique_ptr<Link> network_;
  const bool are_lossless_;
  std::vector<std::unique_ptr<fault::FaultyLink>> all_;
  std::optional<capture::Tap> tap_;
};

}  // namespace verbena

#pragma once

#include <memory>
#include <vector>

#include "link/capture/tap.hpp"
#include "link/fault/faulty_link.hpp"
#include "link/shm/shm_link.hpp"

namespace verbena {

// The links of one lane: shared memory, and at most one that leads to a network. Every packet
// passes a FaultyLink, so paths are opened here and not on the links themselves.
class Links {
 public:
  static constexpr unsigned shm_index = 0;
  static constexpr unsigned network_index = 1;

  struct Wiring {
    shm::Endpoint endpoint = shm::random_endpoint();
    std::unique_ptr<Link> network;
    fault::PacketFaults faults;
    std::uint64_t seed = 0;  // Of the faults.
    capture::CaptureFile* capture = nullptr;
  };

  Links(shm::Registry& registry, Wiring wiring)
      : shm_{registry, wiring.endpoint, !wiring.faults.any()},
        network_{std::move(wiring.network)},
        are_lossless_{!network_ && !wiring.faults.any()} {
    all_.push_back(std::make_unique<fault::FaultyLink>(shm_, wiring.faults, wiring.seed));
    if (wiring.capture) tap_.emplace(*wiring.capture);
    if (network_)
      all_.push_back(std::make_unique<fault::FaultyLink>(*network_, wiring.faults, wiring.seed));
  }

  shm::ShmLink& shm() { return shm_; }
  int control_fd() const { return shm_.control_fd(); }
  // Null if the device serves this host only.
  Link* network() const { return network_.get(); }
  // Null without --pcap.
  capture::Tap* tap() { return tap_ ? &*tap_ : nullptr; }
  bool are_lossless() const { return are_lossless_; }
  std::span<const std::unique_ptr<fault::FaultyLink>> all() const { return all_; }

  std::unique_ptr<wire::Path> open_local_path(const wire::Route& route, wire::Qpn peer) {
    return wrap(shm_index, shm_.open_path(route, peer), route);
  }
  std::unique_ptr<wire::Path> open_local_datagram_path(const wire::Route& route, shm::Endpoint peer,
                                                       wire::Qpn qpn) {
    return wrap(shm_index, shm_.open_datagram_path(route, peer, qpn), route);
  }
  std::unique_ptr<wire::Path> open_network_path(const wire::Route& route, wire::Qpn peer) {
    return wrap(network_index, network_->open_path(route, peer), route);
  }

 private:
  std::unique_ptr<wire::Path> wrap(unsigned index, std::unique_ptr<LinkPath> path,
                                   const wire::Route& route) {
    const bool is_tapped = tap_ && !path->ends_in_this_process();
    auto faulty = all_[index]->wrap(std::move(path));
    return is_tapped ? tap_->wrap(std::move(faulty), route) : std::move(faulty);
  }

  shm::ShmLink shm_;
  const std::unique_ptr<Link> network_;
  const bool are_lossless_;
  std::vector<std::unique_ptr<fault::FaultyLink>> all_;
  std::optional<capture::Tap> tap_;
};

}  // namespace verbena

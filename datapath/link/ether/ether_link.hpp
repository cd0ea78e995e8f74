#pragma once

#include <array>
#include <memory>
#include <set>
#include <vector>

#include "link/ether/frame_headers.hpp"
#include "link/ether/identity.hpp"
#include "link/ether/neighbour_cache.hpp"
#include "link/ether/shared_nic.hpp"
#include "link/ether/tx_queue.hpp"
#include "link/link.hpp"
#include "wire/icrc.hpp"

namespace verbena::ether {

// Carries one lane's RoCEv2 through a NIC that this process owns exclusively. The kernel's network
// stack is bypassed, so this link does the work of an IP host itself.
class EtherLink final : public Link {
 public:
  EtherLink(Identity identity, std::shared_ptr<SharedNic> nic, unsigned lane);

  std::string_view name() const override { return nic_->traits().link_name; }
  std::uint32_t mtu() const override { return wire::path_mtu_within(nic_->traits().mtu); }
  std::optional<bool> carrier() const override { return nic_->carrier(); }
  void check_route(const wire::Route& route) const override;
  std::optional<wire::Gid> source_for(const wire::Gid& destination) const override {
    return identity_.source_for(destination);
  }
  std::unique_ptr<LinkPath> open_path(const wire::Route& route, wire::Qpn peer) override;
  Registration join(const wire::Gid& group) override;
  void on_new_block(std::uint32_t index) override { nic_->steer(index, lane_); }
  std::span<const Arrival> receive() override;
  void release() override;
  bool has_more() const override { return checked_count_ != received_count_; }
  std::size_t packets_per_ack() const override { return least_window() / 2; }
  bool flush(Time now) override;
  int fd() const override { return nic_->interrupt_fd(); }
  Time before_sleep(Time now) override;
  void on_polled() override { nic_->cancel_sleep(lane_); }
  void on_exit() override { nic_->leave(); }

 private:
  class EtherPath;

  // The headers of a recent frame, and what they say.
  struct ParsedHeaders : FrameHeaders {
    std::uint16_t payload_size = 0;
    bool is_to_our_address = false;
    wire::Route route;
  };

  // The window of a path that shares the NIC with other peers.
  std::uint32_t least_window() const { return nic_->traits().ring_size / 4; }
  void on_frame(const Frame& frame);
  [[gnu::noinline]] bool read_headers(const Frame& frame, ParsedHeaders& headers);

  const Identity identity_;
  const std::shared_ptr<SharedNic> nic_;
  const unsigned lane_;
  TxQueue tx_queue_{*nic_, lane_};
  NeighbourCache neighbours_{identity_, nic_->traits().mac, tx_queue_, lane_ == 0};
  std::set<wire::Gid> groups_;
  std::array<Frame, Nic::max_burst> received_{};
  std::size_t received_count_ = 0;
  std::size_t checked_count_ = 0;
  std::array<ParsedHeaders, 8> header_cache_;  // Indexed by a hash of the frame's size.
  std::vector<Arrival> arrivals_;
  Time now_{};
  bool is_backlogged_ = false;
  Time last_traffic_{};
};

}  // namespace verbena::ether

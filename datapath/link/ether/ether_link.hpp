#pragma once

#include <array>
#include <memory>
#include <set>
#include <vector>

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
  bool flush(Time now) override;
  int fd() const override { return nic_->interrupt_fd(); }
  Time before_sleep(Time now) override;
  void on_polled() override { nic_->cancel_sleep(lane_); }
  void on_exit() override { nic_->leave(); }

 private:
  class EtherPath;

  // The parsed headers of a recent frame. They apply to any frame of the same size that starts with
  // the same bytes, as most frames of a stream do.
  struct ParsedHeaders {
    bool fits(const Frame& frame) const;

    std::uint16_t frame_size = 0;
    std::uint16_t size = 0;
    std::uint16_t payload_size = 0;
    wire::IcrcSeed seed{};
    wire::Route route;
    std::array<std::byte,
               wire::ethernet_size + wire::vlan_tag_size + wire::ipv6_size + wire::udp_size>
        bytes{};
  };

  void on_frame(const Frame& frame);
  bool read_headers(const Frame& frame, ParsedHeaders& headers);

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

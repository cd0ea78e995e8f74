#pragma once

#include <boost/intrusive/list.hpp>

#include <array>
#include <memory>
#include <span>

#include "base/counters.hpp"
#include "base/time.hpp"
#include "link/shm/ring.hpp"
#include "link/shm/store_policy.hpp"
#include "link/shm/version.hpp"
#include "os/mapping.hpp"
#include "wire/path.hpp"

namespace verbena::shm {

// The writing end of the ring to one endpoint, shared by all paths that lead there. If the peer is
// gone, or never was, packets vanish as they would on a network.
class Outbound : public boost::intrusive::list_base_hook<
                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  // `socket` is empty if the peer could not be reached.
  Outbound(Endpoint peer, os::Fd socket, const FabricKey& key, LinkCounters& counters);
  Outbound(const Outbound&) = delete;
  ~Outbound() { publish(); }

  // Puts `trailer` behind each packet.
  std::size_t lend(std::span<wire::Buffer> buffers, Bytes trailer);
  void publish();
  // Publishes, and sees to it that the peer reads. False once it has read everything.
  bool flush(Time now);

  std::uint64_t position() const { return ring_.position(); }
  bool is_unread_by_live_peer(std::uint64_t position);
  bool is_lossless() const { return ring_.is_lossless(); }
  bool is_paused(wire::Qpn qpn) const { return ring_.is_paused(qpn) && socket_; }
  void leave_receipt(const wire::Receipt& receipt) { ring_.leave_receipt(receipt); }
  void withdraw_receipts(wire::Qpn requester) { ring_.withdraw_receipts(requester); }
  bool wants_streaming() const { return stores_.streams(); }
  bool ends_in_this_process() const;
  // Whether the peer has hung up, which it also does if it could not take the ring.
  bool is_closed();

 private:
  Outbound(Endpoint peer, os::Fd socket, const FabricKey& key, const os::Fd& memory,
           LinkCounters& counters);

  [[gnu::noinline]] void start_lap();
  [[gnu::noinline]] void wake_peer();

  const Endpoint peer_;
  LinkCounters& counters_;
  os::Mapping memory_;
  RingWriter ring_;
  // The reader polls the line where a burst starts, and would take it away between our stores. So a
  // short first packet is built here, and `publish` copies it to its place in one go.
  std::array<std::byte, 2 * cache_line> draft_{};
  MutableBytes place_of_draft_;
  StorePolicy stores_;
  std::uint64_t long_bytes_ = 0;  // Lent in this lap of the policy's.
  os::Fd socket_;                 // Empty once the peer is known to be gone.
  Time next_check_ = never;
  std::uint64_t consumed_at_last_check_ = 0;
  Duration patience_{};
};

}  // namespace verbena::shm

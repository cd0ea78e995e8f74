#pragma once

#include <boost/intrusive/list.hpp>

#include <array>
#include <memory>
#include <span>

#include "base/counters.hpp"
#include "base/time.hpp"
#include "fabric/version.hpp"
#include "link/shm/peer_table.hpp"
#include "link/shm/ring.hpp"
#include "link/shm/store_policy.hpp"
#include "os/mapping.hpp"
#include "wire/path.hpp"

namespace verbena::shm {

// The writing end of the ring to one endpoint, shared by all paths that lead there. If the peer is
// gone, or never was, packets vanish as they would on a network.
class Outbound : public boost::intrusive::list_base_hook<
                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Outbound(fabric::Endpoint reader, PeerTable& peers, LinkCounters& counters);
  Outbound(const Outbound&) = delete;
  ~Outbound();

  // Puts `trailer` behind each packet.
  std::size_t lend(std::span<wire::Buffer> buffers, Bytes trailer);
  void publish();
  // For ACKs alone, whose doorbell may be left to `ring_if_owed`, to the next packet, or to `flush`
  // when it finds them unread. A reader that sleeps on our core could take them only by pre-empting
  // us, and would have to be woken again for the reply.
  void publish_acks();
  void ring_if_owed();
  // Publishes, and sees to it that the peer reads. False once it has read everything.
  bool flush(Time now);

  fabric::Endpoint reader() const { return reader_; }
  std::uint64_t position() const { return ring_.position(); }
  bool is_unread_by_live_peer(std::uint64_t position);
  bool is_lossless() const { return ring_.is_lossless(); }
  bool is_paused(wire::Qpn qpn) const { return ring_.is_paused(qpn) && offer_; }
  void leave_receipt(const wire::Receipt& receipt) { ring_.leave_receipt(receipt); }
  void withdraw_receipts(wire::Qpn requester) { ring_.withdraw_receipts(requester); }
  // A reader that is awake rings for the ACKs that we leave unread, and rings as it goes to sleep.
  bool lets_posts_wait() { return ring_.ask_for_reminder() && offer_; }
  bool wants_streaming() const { return stores_.streams(); }
  // Whether the reader has gone, or could not take the ring.
  bool is_closed();

 private:
  Outbound(fabric::Endpoint reader, PeerTable& peers, const os::Fd& memory, LinkCounters& counters);

  [[gnu::noinline]] void start_lap();
  bool show_packets(std::memory_order order);
  void ring_if_wanted();
  [[gnu::noinline]] void ring(Doorbells doorbells);

  const fabric::Endpoint reader_;
  LinkCounters& counters_;
  os::Mapping memory_;
  RingWriter ring_;
  // The reader polls the line where a burst starts, and would take it away between our stores. So a
  // short first packet is built here, and `publish` copies it to its place in one go.
  std::array<std::byte, 2 * cache_line> draft_{};
  MutableBytes place_of_draft_;
  StorePolicy stores_;
  std::uint64_t long_bytes_ = 0;  // Lent in this lap of the policy's.
  std::shared_ptr<Offer> offer_;  // Null once the reader is known to be gone.
  Time next_check_ = never;
  std::uint64_t consumed_at_last_check_ = 0;
  bool owes_doorbell_ = false;
  bool has_rung_ = false;  // Since the reader last moved.
};

}  // namespace verbena::shm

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

// The writing end of the ring to one endpoint, shared by all paths to that endpoint. If the peer
// has exited or never existed, packets are silently dropped, as on a network.
class Outbound : public boost::intrusive::list_base_hook<
                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Outbound(fabric::Endpoint reader, PeerTable& peers, LinkCounters& counters);
  Outbound(const Outbound&) = delete;
  ~Outbound();

  // Lends buffers as Path::lend does, and appends `trailer` to each packet.
  std::size_t lend(std::span<wire::Buffer> buffers, Bytes trailer);
  void publish();
  // Publishes a burst that holds only ACKs. Its doorbell may be delayed until
  // `ring_doorbell_if_owed`, the next packet, or a `publish_and_watch` that finds the ACKs unread.
  // That helps when the reader sleeps on our core: it could take the ACKs only by pre-empting us,
  // and would then have to be woken again for the message that our program posts in answer.
  void publish_acks();
  void ring_doorbell_if_owed();
  // Publishes, and rings the doorbell if the peer leaves packets unread for too long. Returns true
  // while there may be unread packets, and so must be called again.
  bool publish_and_watch(Time now);

  fabric::Endpoint reader() const { return reader_; }
  std::uint64_t position() const { return ring_.position(); }
  bool is_unread_by_live_peer(std::uint64_t position);
  bool is_lossless() const { return ring_.is_lossless(); }
  bool is_paused(wire::Qpn qpn) const { return ring_.is_paused(qpn) && has_reader(); }
  void leave_receipt(const wire::Receipt& receipt) { ring_.leave_receipt(receipt); }
  void withdraw_receipts(wire::Qpn requester) { ring_.withdraw_receipts(requester); }
  // Whether posts may be batched, which is so while the reader is awake. Such a reader rings our
  // doorbell if we leave its ACKs unread, and also when it goes to sleep, so our lane will run
  // again.
  bool allows_batching() { return ring_.ask_for_reminder() && has_reader(); }
  bool wants_streaming() const { return stores_.streams(); }
  // Whether the reader has gone, or could not accept the ring.
  bool is_closed();

 private:
  Outbound(fabric::Endpoint reader, PeerTable& peers, const os::Fd& memory, LinkCounters& counters);

  bool has_reader() const { return offer_ != nullptr; }
  [[gnu::noinline]] void start_lap();
  bool publish_records(std::memory_order order);
  void ring_doorbell_if_wanted();
  [[gnu::noinline]] void ring_doorbell(Doorbells doorbells);

  const fabric::Endpoint reader_;
  LinkCounters& counters_;
  os::Mapping memory_;
  RingWriter ring_;
  // The reader polls the cache line where the next burst starts, and would pull that line away
  // between our stores. So a short first packet is built in this buffer, and `publish` copies it
  // into the ring in one go.
  std::array<std::byte, 2 * cache_line> draft_{};
  MutableBytes place_of_draft_;
  StorePolicy stores_;
  std::uint64_t long_bytes_ = 0;  // Bytes of long packets lent in the StorePolicy's current lap.
  std::shared_ptr<Offer> offer_;  // Null once the reader is known to be gone.
  Time next_check_ = never;
  std::uint64_t consumed_at_last_check_ = 0;
  bool owes_doorbell_ = false;
  bool has_rung_ = false;  // Whether we have rung the doorbell since the reader last made progress.
};

}  // namespace verbena::shm

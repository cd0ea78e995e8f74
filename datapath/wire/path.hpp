#pragma once

#include <boost/container/static_vector.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/bytes.hpp"
#include "wire/headers.hpp"

namespace verbena::wire {

class PendingIcrc;

// A link's buffer for one outgoing packet.
struct Buffer {
  std::byte* data;
  std::uint32_t size;
  PendingIcrc* icrc;  // The borrower clears it, and a link whose packets carry an ICRC sets it.
};

// The most packets that a task builds in one go.
inline constexpr std::size_t max_send_burst = 16;

// A record in shared memory that the responder has executed all requests up to `psn`. The requester
// uses it in place of an ACK if the responder's process dies before it can send one.
struct Receipt {
  Qpn requester{};
  Qpn responder{};
  Psn psn;
};

// The UC and UD QPs of one lane to which peers should stop sending for the time being.
using PausedQps = boost::container::static_vector<Qpn, 15>;

// What the transport needs to know about a path. The values may change while the path is open.
struct PathTraits {
  // False if the link applies back-pressure before the peer runs out of buffers, as a shared-memory
  // ring does.
  bool can_be_overrun = true;
  // False if every packet reaches the peer as long as the peer is alive. A late ACK then does not
  // suggest loss, so the requester need not send a probe.
  bool may_lose = true;
  // Whether long payloads should be copied with streaming stores. The link issues the fence.
  bool wants_streaming = false;
  // Whether each run of the lane costs system calls. Small packets are then sent in longer turns.
  bool wants_long_turns = false;
};

// Sends packets to one peer. This is the transport's only interface to a link. The link owns the
// buffers, so a packet is normally built in the memory from which it is transmitted.
class Path {
 public:
  Path() = default;
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  virtual ~Path() = default;

  // Lends transmit buffers to the caller, which has set the `size` of each. Sets `data` in as many
  // of the first `buffers` as it can, and returns how many. 0 means that the link is full for now.
  //
  // A lent buffer counts as sent, and the caller must fill it before the link is next used. So the
  // caller makes all its checks before it borrows, and never has any state to roll back.
  virtual std::size_t lend(std::span<Buffer> buffers) = 0;

  // Reports that a lent buffer has been filled, so that a packet capture can record it.
  virtual void on_packet_built(Bytes /*packet*/) {}

  // How many packets of this MTU can be in flight without overrunning the peer.
  virtual std::uint32_t window(std::uint32_t mtu) const = 0;

  virtual PathTraits traits() const { return {}; }

  // The responder's program can see a WRITE or an atomic as soon as it reaches memory, and may then
  // exit before the response is sent. The next two functions make sure that the requester still
  // learns the result. They do nothing on paths where that would take a system call.

  // Leaves a Receipt, which says that our QP `responder` has executed all requests up to `psn`. For
  // a WRITE, the last word may still be about to be stored.
  virtual void leave_receipt(Qpn /*responder*/, Psn /*psn*/) {}
  // Makes all packets in lent buffers visible to the peer at once.
  virtual void publish() {}

  // Whether a new request may be held for a batch while earlier requests are outstanding. If so,
  // the peer makes sure that our lane runs again soon, even if the program makes no more calls.
  virtual bool allows_batching() { return false; }

  // True if the peer is known to be alive but has not read what was sent yet, which means that
  // those packets are not lost.
  virtual bool is_waiting_for_peer() { return false; }
};

// The base class for a path that wraps another. It forwards every call to the inner path.
class ForwardingPath : public Path {
 public:
  explicit ForwardingPath(std::shared_ptr<Path> inner) : inner_{std::move(inner)} {}

  std::size_t lend(std::span<Buffer> buffers) override { return inner_->lend(buffers); }
  void on_packet_built(Bytes packet) override { inner_->on_packet_built(packet); }
  std::uint32_t window(std::uint32_t mtu) const override { return inner_->window(mtu); }
  PathTraits traits() const override { return inner_->traits(); }
  void leave_receipt(Qpn responder, Psn psn) override { inner_->leave_receipt(responder, psn); }
  void publish() override { inner_->publish(); }
  bool allows_batching() override { return inner_->allows_batching(); }
  bool is_waiting_for_peer() override { return inner_->is_waiting_for_peer(); }

 private:
  const std::shared_ptr<Path> inner_;
};

}  // namespace verbena::wire

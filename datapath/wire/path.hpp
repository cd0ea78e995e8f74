#pragma once

#include <boost/container/static_vector.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/bytes.hpp"
#include "wire/headers.hpp"

namespace verbena::wire {

// Room for one packet.
struct Buffer {
  std::byte* data;
  std::uint32_t size;
};

inline constexpr std::size_t max_burst = 16;

// Says what an ACK would say, to a requester whose peer has died before it could send one.
struct Receipt {
  Qpn requester{};
  Qpn responder{};
  Psn psn;
};

// The UC and UD QPs of one lane to which nothing should be sent for now.
using PausedQps = boost::container::static_vector<Qpn, 15>;

// The way to one peer, and all that the transport knows of a link. The link owns the buffers, so a
// packet is built once, in the place from which it leaves.
class Path {
 public:
  Path() = default;
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  virtual ~Path() = default;

  // Given their sizes, points as many leading `buffers` as it can at memory, and says how many.
  // None means "full for now". The caller must fill every one before the link is next used, and
  // they count as sent: so check first, borrow second, and there is no state to roll back.
  virtual std::size_t lend(std::span<Buffer> buffers) = 0;

  // For a capture: this lent buffer has been filled.
  virtual void show(Bytes /*packet*/) {}

  // How many packets of this MTU can be under way without overrunning the peer.
  virtual std::uint32_t window(std::uint32_t mtu) const = 0;

  // False if it is full before its peer is.
  virtual bool can_be_overrun() const { return true; }

  // A program can see a WRITE or an atomic the moment that it lands, and may die at once. A path
  // that needs no system call for it then secures the answer, and on others these two do nothing.

  // All requests up to `psn` have been executed by `responder`, which is our own QP. Of a WRITE,
  // the last word may be about to land.
  virtual void leave_receipt(Qpn /*responder*/, Psn /*psn*/) {}
  // Shows the peer all that has been lent.
  virtual void publish() {}

  // Whether a request may wait behind others that are outstanding. If so, the peer sees to it that
  // our lane runs again soon, even if the program makes no more calls.
  virtual bool lets_posts_wait() { return false; }

  // Whether long payloads are best put into the buffers just lent with streaming stores. The link
  // then finishes those.
  virtual bool wants_streaming() const { return false; }

  // True if the peer is known to be alive but has yet to read what was sent. Nothing is lost then.
  virtual bool is_waiting_for_peer() { return false; }
  // False if a packet is sure to reach a live peer, so that silence calls for no probe.
  virtual bool may_lose() const { return true; }
};

}  // namespace verbena::wire

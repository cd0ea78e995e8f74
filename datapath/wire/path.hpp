#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/bytes.hpp"

namespace verbena::wire {

// Room for one packet.
struct Buffer {
  std::byte* data;
  std::uint32_t size;
};

inline constexpr std::size_t max_burst = 16;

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

  // Whether a packet costs almost nothing if it follows one that is no smaller.
  virtual bool joins_packets() const { return false; }

  // Whether a packet costs its sender less than its receiver. An ACK is then best sent at once, so
  // that the peer takes it in while the reply is being made.
  virtual bool is_quick() const { return false; }

  // Whether long payloads are best put into the buffers just lent with streaming stores. The link
  // then finishes those.
  virtual bool wants_streaming() const { return false; }

  // True if the peer is known to be alive but has yet to read what was sent. Nothing is lost then.
  virtual bool is_waiting_for_peer() { return false; }
  // False if a packet is sure to reach a live peer, so that silence calls for no probe.
  virtual bool may_lose() const { return true; }
};

}  // namespace verbena::wire

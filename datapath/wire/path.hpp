#pragma once

#include <boost/container/static_vector.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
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

// What the transport needs to know about a path. It may change while the path is open.
struct PathTraits {
  // False if the link pushes back before the peer runs out of buffers, as a ring does.
  bool can_be_overrun = true;
  // False if every packet reaches a live peer, so that silence calls for no probe.
  bool may_lose = true;
  // Whether long payloads should be copied with streaming stores. The link issues the fence.
  bool wants_streaming = false;
};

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

  virtual PathTraits traits() const { return {}; }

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

  // True if the peer is known to be alive but has yet to read what was sent. Nothing is lost then.
  virtual bool is_waiting_for_peer() { return false; }
};

// The base of a path that wraps another. It passes every call on.
class ForwardingPath : public Path {
 public:
  explicit ForwardingPath(std::shared_ptr<Path> inner) : inner_{std::move(inner)} {}

  std::size_t lend(std::span<Buffer> buffers) override { return inner_->lend(buffers); }
  void show(Bytes packet) override { inner_->show(packet); }
  std::uint32_t window(std::uint32_t mtu) const override { return inner_->window(mtu); }
  PathTraits traits() const override { return inner_->traits(); }
  void leave_receipt(Qpn responder, Psn psn) override { inner_->leave_receipt(responder, psn); }
  void publish() override { inner_->publish(); }
  bool lets_posts_wait() override { return inner_->lets_posts_wait(); }
  bool is_waiting_for_peer() override { return inner_->is_waiting_for_peer(); }

 private:
  const std::shared_ptr<Path> inner_;
};

}  // namespace verbena::wire

#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "base/counters.hpp"
#include "base/registration.hpp"
#include "base/time.hpp"
#include "os/clock.hpp"
#include "wire/address.hpp"
#include "wire/frame.hpp"
#include "wire/packet.hpp"
#include "wire/path.hpp"

namespace verbena {

// A packet that has passed its link's own checks, and is not parsed yet.
struct Arrival {
  enum class Kind : std::uint8_t {
    direct,
    relayed,  // It came from the network, to another process that shares our address.
    // One of our own packets to QP 1, which the network has sent back.
    refused,
    undeliverable,
  };

  bool is_icmp_error() const { return kind >= Kind::refused; }

  Bytes packet;
  wire::Route route;  // On shared memory, only datagrams and relayed packets have one.
  Kind kind = Kind::direct;
  std::uint32_t ring = 0;  // On shared memory, the serial number of the ring that brought it.
};

// For a packet from the network, whose ICRC it cuts off. It is written in place, since a copy would
// wait for the stores that made the original.
inline void add_arrival(std::vector<Arrival>& arrivals, Bytes datagram, const wire::Route& route) {
  Arrival& arrival = arrivals.emplace_back();
  arrival.packet = datagram.first(datagram.size() - wire::icrc_size);
  arrival.route = route;
}

// A path, with what only fault injection needs to know of it.
class LinkPath : public wire::Path {
 public:
  // Has the packet that was lent last leave with a wrong bit, which `choice` picks. Without a
  // checksum to show it, a path cannot.
  virtual bool can_corrupt() const { return false; }
  virtual void corrupt_last(std::uint32_t /*choice*/) {}
  virtual bool ends_in_this_process() const { return false; }
};

// Moves packets for one lane, and is only ever called under that lane's lock. Each call handles a
// burst. A link outlives its paths.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  virtual std::string_view name() const = 0;
  // The largest path MTU that it carries, if the interface allows.
  virtual std::uint32_t mtu() const { return wire::max_mtu; }
  // Whether its cable is in. Empty if the kernel reports that, or nothing does. It needs no lock.
  virtual std::optional<bool> carrier() const { return {}; }
  // Throws an Error if `open_path` could never take this route. It needs no lock.
  virtual void check_route(const wire::Route& /*route*/) const {}
  // The address of ours from which `destination` is reached, if any. It needs no lock either.
  virtual std::optional<wire::Gid> source_for(const wire::Gid& /*destination*/) const { return {}; }
  virtual std::unique_ptr<LinkPath> open_path(const wire::Route& route, wire::Qpn peer) = 0;
  // Takes packets for this address from anyone, even if no path starts there.
  virtual void listen(const wire::Gid& /*address*/) {}
  // For a link on an interface of the kernel's. It is called at the start, and after any change.
  virtual void follow_interface(unsigned /*index*/, std::span<const wire::Gid> /*addresses*/) {}
  // Takes a multicast group's packets, for as long as the hold lasts.
  virtual Registration join(const wire::Gid& group) = 0;
  // For a link whose addresses processes share: this one has taken a block or a port, or has been
  // given a packet for another.
  virtual void on_new_claim() {}
  virtual void on_misdelivery() {}

  // The packets stay where they are until `release`.
  virtual std::span<const Arrival> receive() = 0;
  virtual void release() {}
  // Whether that was only part of a burst, which is to be answered as a whole.
  virtual bool has_more() const { return false; }

  // Sends what its paths have lent. False if some of it has to wait for another try. Until that has
  // succeeded they lend nothing more, since receive completions wait for it.
  virtual bool flush(Time now) = 0;

  // A descriptor that is readable while packets wait, or -1. It needs no lock. It works from
  // `before_sleep` until `on_polled`, since keeping it up to date slows every packet down.
  virtual int fd() const { return -1; }
  // For a lane that is about to sleep. Says when the link must be run even if nothing arrives.
  virtual Time before_sleep(Time /*now*/) { return never; }
  virtual void on_polled() {}

  // Sends one packet to QP 1 if it can do so without the lane's lock.
  virtual void send_unlocked(const wire::Route& /*route*/, Bytes /*packet*/) const {}
  // Gives back whatever the kernel would not clean up at exit. The link is dead afterwards.
  virtual void on_exit() {}

  LinkCounters& counters() { return counters_; }

 private:
  LinkCounters counters_;
};

}  // namespace verbena

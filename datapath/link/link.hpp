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

// A received packet that has passed its link's own checks, and has not been parsed yet.
struct Arrival {
  enum class Kind : std::uint8_t {
    direct,
    relayed,  // It came from the network to another process on our address, which passed it on.
    // These two are ICMP errors. The packet is one that we sent to QP 1, as the error quotes it.
    refused,
    undeliverable,
  };

  bool is_icmp_error() const { return kind >= Kind::refused; }

  Bytes packet;
  wire::Route route;  // On shared memory, only datagrams and relayed packets have one.
  Kind kind = Kind::direct;
  std::uint32_t ring = 0;  // On shared memory, the serial number of the ring that it came through.
};

// Appends a packet from the network, without its ICRC. The Arrival is built in place, because
// copying a temporary would stall on the stores that had just written it.
inline void add_arrival(std::vector<Arrival>& arrivals, Bytes datagram, const wire::Route& route) {
  Arrival& arrival = arrivals.emplace_back();
  arrival.packet = datagram.first(datagram.size() - wire::icrc_size);
  arrival.route = route;
}

// A Path with the extra operations that only fault injection needs.
class LinkPath : public wire::Path {
 public:
  // `corrupt_last` flips one bit, which `choice` selects, in the packet that was lent last. Only a
  // path whose packets carry a checksum can do this, since the receiver must detect the damage.
  virtual bool can_corrupt() const { return false; }
  virtual void corrupt_last(std::uint32_t /*choice*/) {}
  virtual bool ends_in_this_process() const { return false; }
};

// Sends and receives packets for one lane, a burst at a time. Every method is called under that
// lane's lock, unless its comment says otherwise. A link outlives its paths.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  virtual std::string_view name() const = 0;
  // The largest path MTU that the link supports. The network interface may limit it further.
  virtual std::uint32_t mtu() const { return wire::max_mtu; }
  // Whether the link has carrier. Empty if that is unknown, or if the kernel reports it instead. It
  // needs no lock.
  virtual std::optional<bool> carrier() const { return {}; }
  // Throws an Error if `open_path` could never use this route. It needs no lock.
  virtual void check_route(const wire::Route& /*route*/) const {}
  // Returns our source address for packets to `destination`, if there is a route. It needs no lock.
  virtual std::optional<wire::Gid> source_for(const wire::Gid& /*destination*/) const { return {}; }
  virtual std::unique_ptr<LinkPath> open_path(const wire::Route& route, wire::Qpn peer) = 0;
  // Starts receiving packets for this local address from any sender, even if no path uses it.
  virtual void listen(const wire::Gid& /*address*/) {}
  // Tells a link that runs on a kernel interface about that interface's index and addresses. It is
  // called at start-up and after every change.
  virtual void follow_interface(unsigned /*index*/, std::span<const wire::Gid> /*addresses*/) {}
  // Receives a multicast group's packets for as long as the returned Registration lives.
  virtual Registration join(const wire::Gid& group) = 0;
  // These three let a link steer each packet to its lane. They say that this lane has claimed a
  // block of the registry, that it has begun to listen on a CM port, and that it has received a
  // packet that was meant for another lane or process.
  virtual void on_new_block(std::uint32_t /*index*/) {}
  virtual void on_new_listener() {}
  virtual void on_misdelivery() {}

  // Returns the packets that have arrived. Their memory stays valid until `release`.
  virtual std::span<const Arrival> receive() = 0;
  virtual void release() {}
  // Whether the last `receive` returned only part of a burst. The caller should receive the rest
  // before it responds.
  virtual bool has_more() const { return false; }
  // How many packets may wait for one ACK without closing the peer's window. With 0, each burst is
  // answered.
  virtual std::size_t packets_per_ack() const { return 0; }

  // Sends the packets in the buffers that the link's paths have lent. Returns false if some must
  // wait for another flush. Until a flush succeeds the paths lend no more buffers, because receive
  // completions are held back until then.
  virtual bool flush(Time now) = 0;

  // Returns a descriptor that is readable while packets are waiting, or -1. It needs no lock, and
  // is the same for the links of all lanes. The descriptor works only from `before_sleep` until
  // `on_polled`, because keeping it up to date slows down every packet.
  virtual int fd() const { return -1; }
  // Called when the lane is about to sleep. Returns the time at which the link must be run even if
  // nothing arrives.
  virtual Time before_sleep(Time /*now*/) { return never; }
  virtual void on_polled() {}

  // Sends one packet to QP 1, if the link can do that without the lane's lock.
  virtual void send_unlocked(const wire::Route& /*route*/, Bytes /*packet*/) const {}
  // Releases whatever the kernel would not clean up at exit. The link is unusable afterwards.
  virtual void on_exit() {}

  LinkCounters& counters() { return counters_; }

 private:
  LinkCounters counters_;
};

}  // namespace verbena

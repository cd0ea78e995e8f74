#include "link/udp/reuseport_socket.hpp"

#include <boost/container_hash/hash.hpp>
#include <fcntl.h>
#include <net/if.h>

#include <set>

#include "base/error.hpp"
#include "link/udp/socket_address.hpp"
#include "link/udp/sockets.hpp"
#include "os/clock.hpp"
#include "wire/cursor.hpp"
#include "wire/frame.hpp"

namespace verbena::udp {
namespace {

// After a socket's index has changed, its packets may be steered to a stopped process, which
// cannot report that. So each socket whose index can still change checks at this interval that
// the probe for its index reaches it.
constexpr Duration check_interval = 200ms;
constexpr Duration probe_timeout = 10ms;

// Returns the name under which the address is recorded in the registry. It mixes in the interface
// index, because two interfaces may have the same link-local address.
wire::Gid name_of(const std::string& interface, wire::Gid address) {
  const auto word = wire::Reader{&address.bytes[4]}.get<std::uint32_t>();
  wire::Writer{&address.bytes[4]}.put(word ^ if_nametoindex(interface.c_str()));
  return address;
}

// The kernel lets any socket of this user join the SO_REUSEPORT group, but a process with a
// different registry would break the steering. The only file that both processes can see is that of
// the network namespace. So each address has a byte range in that file, each registry locks its own
// byte in the range, and a lock on any other byte is a conflict.
Registration keep_other_fabrics_out(const os::Fd& file, const wire::Gid& name,
                                    const wire::Gid& address, std::uint64_t secret) {
  constexpr off_t range = 1 << 20;
  const auto start = static_cast<off_t>(boost::hash_value(name.bytes) >> 24) * range;
  const off_t ours = start + 1 + static_cast<off_t>(secret % (range - 2));
  const struct flock lock { .l_type = F_RDLCK, .l_start = ours, .l_len = 1 };
  os::check(fcntl(file.get(), F_OFD_SETLK, &lock), "lock the network namespace");
  Registration registration{[&file, ours] {
    const struct flock unlock { .l_type = F_UNLCK, .l_start = ours, .l_len = 1 };
    fcntl(file.get(), F_OFD_SETLK, &unlock);
  }};

  for (const auto& [from, to] : {std::pair{start, ours}, {ours + 1, start + range}}) {
    struct flock other {
      .l_type = F_WRLCK, .l_start = from, .l_len = to - from
    };
    os::check(fcntl(file.get(), F_OFD_GETLK, &other), "examine the network namespace");
    if (other.l_type != F_UNLCK)
      throw Error{EADDRINUSE,
                  "UDP port 4791 of {} is held by another user, fabric or container; stop that, or "
                  "use another address",
                  address.to_string()};
  }
  return registration;
}

}  // namespace

ReuseportSocket::ReuseportSocket(fabric::Registry& registry, fabric::Endpoint endpoint,
                                 const std::string& interface, const wire::Gid& address,
                                 const os::Fd& netns, os::Fd spare)
    : registry_{registry},
      endpoint_{endpoint},
      interface_{interface},
      address_{address},
      name_{name_of(interface, address)},
      secret_{registry.secret()},
      fabric_lock_{keep_other_fabrics_out(netns, name_, address, secret_)},
      record_{registry.record_table(), record(unknown)},
      socket_{open_socket(interface, address, std::move(spare))} {
  // Until a probe says otherwise, assume that this socket is the last. If the first packets were
  // relayed, later ones could overtake them.
  const std::uint32_t last = read_steering().sockets - 1;
  if (last == 0) posted_index_ = index_ = 0;
  record_.rewrite(record(last));
  steer();
  if (index_ == unknown) probe_indices(os::now());
}

bool ReuseportSocket::take_probe(Bytes datagram) {
  const auto index = parse_probe(datagram, secret_);
  if (index && *index <= index_) {
    index_ = *index;
    if (std::exchange(awaits_probe_, false)) next_check_ += check_interval;
  }
  return index.has_value();
}

// Another process may be attaching a program that it built from older records. So each process
// reads the records again after attaching, and the last one to attach corrects any difference.
// A lone socket has a program too, or a new one would get its packets until that had attached one.
void ReuseportSocket::steer() const {
  Steering attached;
  for (int round = 0; round < 8; ++round) {
    Steering wanted = read_steering();
    if (wanted == attached) return;
    attach(socket_, wanted);
    attached = std::move(wanted);
  }
}

void ReuseportSocket::run(Time now) {
  if (std::exchange(posted_index_, index_) != index_) {
    record_.rewrite(record(index_));
    steer();
  }
  if (now < deadline()) return;
  if (awaits_probe_ || needs_probe_) {
    probe_indices(now);
    steer();
  } else if (follows_only_own_sockets()) {
    is_index_final_ = true;
  } else {
    send_probes(index_, 1);
    awaits_probe_ = true;
    next_check_ = now + probe_timeout;
  }
}

Time ReuseportSocket::deadline() const {
  if (index_ != posted_index_) return {};
  if (needs_probe_) return next_probe_of_all_;
  if (index_ == 0 || is_index_final_) return never;
  return awaits_probe_ ? std::max(next_check_, next_probe_of_all_) : next_check_;
}

// An index changes only when a socket with a lower one closes, and those of this process stay open.
bool ReuseportSocket::follows_only_own_sockets() const {
  std::set<std::uint32_t> lower;
  for (const fabric::Record& one : registry_.record_table().read())
    if (one.kind == fabric::Record::Kind::socket && one.address == name_ && one.number < index_ &&
        process_of(one.endpoint) == process_of(endpoint_))
      lower.insert(one.number);
  return lower.size() == index_;
}

Steering ReuseportSocket::read_steering() const {
  using Kind = fabric::Record::Kind;
  const std::vector<fabric::Record> records = registry_.record_table().read();
  std::map<fabric::Endpoint, std::uint32_t> indices;
  for (std::size_t slot = 0; slot < records.size(); ++slot)
    if (const fabric::Record& one = records[slot]; one.kind == Kind::socket &&
                                                   one.address == name_ &&
                                                   registry_.record_table().has_live_owner(slot))
      indices[one.endpoint] = one.number;

  Steering steering{.sockets = static_cast<std::uint32_t>(indices.size())};
  for (const fabric::Record& one : records) {
    const bool is_key = one.kind == Kind::block || (one.kind == Kind::public_listener &&
                                                    fabric::covers(one.address, address_));
    if (const auto socket = indices.find(one.endpoint);
        is_key && socket != indices.end() && socket->second != unknown)
      steering.indices[one.number] = socket->second;
  }
  return steering;
}

void ReuseportSocket::probe_indices(Time now) {
  send_probes(0, read_steering().sockets);
  needs_probe_ = false;
  awaits_probe_ = index_ != 0;
  next_check_ = now + probe_timeout;
  next_probe_of_all_ = now + check_interval;
}

// Probes are sent from a new source port each time. Otherwise the probe for an index that no
// longer exists would always be hashed to the same socket. Binding fails unless the address is
// local, so no probe ever leaves the host.
void ReuseportSocket::send_probes(std::uint32_t first, std::uint32_t count) const {
  const os::Fd sender = open_prober(interface_, address_);
  SocketAddress group{address_, wire::roce_port};
  for (std::uint32_t index = first; sender && index != first + count; ++index) {
    const Probe probe = make_probe(secret_, index);
    sendto(sender.get(), probe.data(), probe.size(), 0, group.get(), SocketAddress::size());
  }
}

}  // namespace verbena::udp

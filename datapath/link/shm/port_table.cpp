#include "link/shm/port_table.hpp"

#include <boost/container_hash/hash.hpp>

#include <algorithm>

#include "base/error.hpp"
#include "os/random.hpp"

namespace verbena::shm {
namespace {

// Linux's default range.
constexpr std::uint16_t first_ephemeral = 32768;
constexpr std::uint16_t ephemeral_ports = 28232;

// A port's range has a half for IPv4, and one for IPv6. Addresses are hashed into their half.
constexpr off_t family_size = off_t{1} << 24;

RegistryFile::Range range_of_port(wire::ServiceId service) {
  return {RegistryFile::ports_at + static_cast<off_t>(service) * 2 * family_size, 2 * family_size};
}

}  // namespace

PortTable::Binding::Binding(PortTable& table, Request request) : table_{table}, request_{request} {
  request_.is_dual = request.is_dual && request.address == wire::Gid{};
  if (request.port != 0) {
    require(try_take(request.is_shared), "the port is taken", EADDRINUSE);
  } else {
    const std::uint32_t start = os::random<std::uint32_t>() % ephemeral_ports;
    for (std::uint32_t tries = 0;; ++tries) {
      require(tries < ephemeral_ports, "no port is free", EADDRNOTAVAIL);
      request_.port =
          static_cast<std::uint16_t>(first_ephemeral + (start + tries) % ephemeral_ports);
      if (try_take(false)) break;
    }
    // Only now, or it might have chosen a port that is in use.
    if (request.is_shared) try_take(true);
  }
  table_.ours_.emplace(service(), this);
}

// What another of ours overlaps stays locked, until the last on the port frees the whole range.
PortTable::Binding::~Binding() {
  notices_.clear();
  auto entry = table_.ours_.lower_bound(service());
  while (entry->second != this) ++entry;
  table_.ours_.erase(entry);
  if (!table_.ours_.contains(service()))
    table_.file_.unlock(range_of_port(service()));
  else if (!overlaps_one_of_ours(false))
    table_.file_.unlock(range());
}

bool PortTable::Binding::covers(const wire::Gid& address) const {
  return request_.is_dual || shm::covers(request_.address, address);
}

void PortTable::Binding::keep_to_one_family() {
  if (std::exchange(request_.is_dual, false) && table_.ours_.count(service()) == 1)
    table_.file_.unlock({range_of_port(service()).start, family_size});
}

void PortTable::Binding::listen(Endpoint endpoint, bool is_public) {
  require(try_take(false), "others share the port", EADDRINUSE);
  request_.is_shared = false;
  Notice notice{is_public ? Notice::Kind::public_listener : Notice::Kind::host_listener,
                static_cast<std::uint32_t>(service()), endpoint, request_.address};
  notices_.emplace_back(table_.board_, notice);
  notice.address = wire::Gid::wildcard(true);
  if (request_.is_dual) notices_.emplace_back(table_.board_, notice);
}

RegistryFile::Range PortTable::Binding::range() const {
  const RegistryFile::Range port = range_of_port(service());
  const wire::Gid& address = request_.address;
  const off_t family = port.start + (address.is_ipv4() ? 0 : family_size);
  if (request_.is_dual) return port;
  if (address.is_wildcard()) return {family, family_size};
  return {family + static_cast<off_t>(boost::hash_value(address.bytes) % family_size)};
}

bool PortTable::Binding::overlaps_one_of_ours(bool unless_shared) const {
  const auto [first, last] = table_.ours_.equal_range(service());
  return std::any_of(first, last, [&, ours = range()](const auto& entry) {
    const Binding& other = *entry.second;
    const RegistryFile::Range theirs = other.range();
    return &other != this && !(unless_shared && other.request_.is_shared) &&
           ours.start < theirs.start + theirs.length && theirs.start < ours.start + ours.length;
  });
}

bool PortTable::Binding::try_take(bool shared) {
  using Lock = RegistryFile::Lock;
  return !overlaps_one_of_ours(shared) &&
         table_.file_.try_lock(range(), shared ? Lock::shared : Lock::exclusive);
}

Endpoint PortTable::listener_of(wire::ServiceId service, const wire::Gid& address,
                                bool from_network) const {
  const std::vector<Notice> notices = board_.read();
  for (std::size_t slot = 0; slot < notices.size(); ++slot) {
    const Notice& notice = notices[slot];
    const bool listens = notice.kind == Notice::Kind::public_listener ||
                         (notice.kind == Notice::Kind::host_listener && !from_network);
    if (listens && wire::ServiceId{notice.number} == service && covers(notice.address, address) &&
        board_.has_live_author(slot))
      return notice.endpoint;
  }
  return Endpoint::none;
}

}  // namespace verbena::shm

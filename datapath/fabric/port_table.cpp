#include "fabric/port_table.hpp"

#include <boost/container_hash/hash.hpp>

#include <algorithm>

#include "base/error.hpp"

namespace verbena::fabric {
namespace {

// Linux's default range of ephemeral ports.
constexpr std::uint16_t first_ephemeral = 32768;
constexpr std::uint16_t ephemeral_ports = 28232;

// Each port's byte range has one half for IPv4 and one for IPv6. An address is hashed to one byte
// in the half of its family.
constexpr off_t family_size = off_t{1} << 24;

RegistryFile::Range range_of_port(wire::ServiceId service) {
  return {RegistryFile::ports_at + static_cast<off_t>(service) * 2 * family_size, 2 * family_size};
}

constexpr std::uint32_t ports_in_a_bitmap = 8 * sizeof(wire::Gid);

std::uint32_t first_of_bitmap(wire::ServiceId service) {
  return static_cast<std::uint32_t>(service) / ports_in_a_bitmap * ports_in_a_bitmap;
}

// Returns the index of the bitmap byte that holds the port's bit, and the mask of that bit.
std::pair<std::size_t, std::byte> bit_of(wire::ServiceId service) {
  const std::uint32_t index = static_cast<std::uint32_t>(service) % ports_in_a_bitmap;
  return {index / 8, std::byte{1} << index % 8};
}

// Packs a byte range into a record's `endpoint` field: its offset within the port's range goes in
// the upper half, and its length in the lower.
Endpoint pack(wire::ServiceId service, RegistryFile::Range range) {
  return Endpoint{static_cast<std::uint64_t>((range.start - range_of_port(service).start) << 32 |
                                             range.length)};
}

RegistryFile::Range unpack(wire::ServiceId service, Endpoint packed) {
  const auto bits = static_cast<std::uint64_t>(packed);
  return {range_of_port(service).start + static_cast<off_t>(bits >> 32),
          static_cast<std::uint32_t>(bits)};
}

bool overlap(RegistryFile::Range one, RegistryFile::Range other) {
  return one.start < other.start + other.length && other.start < one.start + one.length;
}

}  // namespace

PortTable::Binding::Binding(PortTable& table, Request request) : table_{table}, request_{request} {
  request_.is_dual = request.is_dual && request.address == wire::Gid{};
  if (request.port == 0)
    take_any();
  else if (!try_take(request.is_shared))
    throw Refusal{errno_of_conflict(), "the port is taken"};
  try {
    if (request.port == 0 && !request.is_shared) {
      table_.set_bit(service(), range(), true);
      in_bitmap_ = range();
      unlock();
    }
    table_.ours_.emplace(service(), this);
  } catch (...) {
    if (in_bitmap_) table_.set_bit(service(), *in_bitmap_, false);
    unlock();
    throw;
  }
}

void PortTable::Binding::take_any() {
  for (std::uint32_t tries = 0;; ++tries) {
    require(tries < ephemeral_ports, "no port is free", EADDRNOTAVAIL);
    request_.port =
        static_cast<std::uint16_t>(first_ephemeral + table_.next_port_++ % ephemeral_ports);
    if (try_take(false)) break;
  }
  // The lock becomes shared only after the search. A search with shared locks could have chosen a
  // port that is already in use.
  if (request_.is_shared) try_take(true);
}

PortTable::Binding::~Binding() {
  records_.clear();
  auto entry = table_.ours_.lower_bound(service());
  while (entry->second != this) ++entry;
  table_.ours_.erase(entry);
  if (in_bitmap_) table_.set_bit(service(), *in_bitmap_, false);
  unlock();
}

// A process's file locks merge, so a range that overlaps another binding of this process must stay
// locked. The last binding on the port unlocks the port's whole range.
void PortTable::Binding::unlock() {
  if (!table_.ours_.contains(service()))
    table_.file_.unlock(range_of_port(service()));
  else if (!overlaps_one_of_ours(range(), false))
    table_.file_.unlock(range());
}

bool PortTable::Binding::covers(const wire::Gid& address) const {
  return request_.is_dual || fabric::covers(request_.address, address);
}

void PortTable::Binding::keep_to_one_family() {
  if (!std::exchange(request_.is_dual, false)) return;
  if (in_bitmap_) {
    table_.set_bit(service(), range(), true);
    table_.set_bit(service(), *std::exchange(in_bitmap_, range()), false);
  }
  if (table_.ours_.count(service()) == 1)
    table_.file_.unlock({range_of_port(service()).start, family_size});
}

void PortTable::Binding::listen(Endpoint endpoint, bool is_public) {
  if (!in_bitmap_ && !try_take(false)) throw Refusal{errno_of_conflict(), "others share the port"};
  request_.is_shared = false;
  Record record{is_public ? Record::Kind::public_listener : Record::Kind::host_listener,
                static_cast<std::uint32_t>(service()), endpoint, request_.address};
  records_.emplace_back(table_.record_table_, record);
  record.address = wire::Gid::wildcard(true);
  if (request_.is_dual) records_.emplace_back(table_.record_table_, record);
}

RegistryFile::Range PortTable::Binding::range() const {
  const RegistryFile::Range port = range_of_port(service());
  const wire::Gid& address = request_.address;
  const off_t family = port.start + (address.is_ipv4() ? 0 : family_size);
  if (request_.is_dual) return port;
  if (address.is_wildcard()) return {family, family_size};
  return {family + static_cast<off_t>(boost::hash_value(address.bytes) % family_size)};
}

bool PortTable::Binding::overlaps_one_of_ours(RegistryFile::Range bytes, bool unless_shared) const {
  const auto [first, last] = table_.ours_.equal_range(service());
  return std::any_of(first, last, [&](const auto& entry) {
    const Binding& other = *entry.second;
    return &other != this && !(unless_shared && other.request_.is_shared) &&
           overlap(bytes, other.range());
  });
}

bool PortTable::Binding::try_take(bool shared) {
  using Lock = RegistryFile::Lock;
  if (overlaps_one_of_ours(range(), shared) ||
      !table_.file_.try_lock(range(), shared ? Lock::shared : Lock::exclusive))
    return false;
  if (!table_.is_in_a_bitmap(service(), range())) return true;
  unlock();
  return false;
}

// Linux gives EADDRINUSE only if neither address is the wildcard or loopback. The other binding is
// to the wildcard if it also holds the byte next to that of our address.
int PortTable::Binding::errno_of_conflict() const {
  if (request_.address.is_wildcard() || request_.address.is_loopback()) return EADDRNOTAVAIL;
  const RegistryFile::Range neighbour{range().start ^ 1};
  const bool is_wildcards = overlaps_one_of_ours(neighbour, false) ||
                            table_.file_.is_locked_by_another(neighbour) ||
                            table_.is_in_a_bitmap(service(), neighbour);
  return is_wildcards ? EADDRNOTAVAIL : EADDRINUSE;
}

// Clearing a bit never throws. If the record cannot be written, the port just stays taken for
// longer.
void PortTable::set_bit(wire::ServiceId service, RegistryFile::Range range, bool is_set) {
  const std::pair key{first_of_bitmap(service), pack(service, range)};
  const auto [byte, mask] = bit_of(service);
  const auto entry = bitmaps_.try_emplace(key).first;
  Bitmap& bitmap = entry->second;
  Record changed{Record::Kind::ports, key.first, key.second, bitmap.record.address};
  std::byte& bits = changed.address.bytes[byte];
  bits = is_set ? bits | mask : bits & ~mask;
  try {
    bitmap.entry ? bitmap.entry->rewrite(changed)
                 : void(bitmap.entry.emplace(record_table_, changed));
  } catch (const Error&) {
    if (is_set) throw;
  }
  bitmap.record = changed;
  if (changed.address == wire::Gid{}) bitmaps_.erase(entry);
}

bool PortTable::is_in_a_bitmap(wire::ServiceId service, RegistryFile::Range range) const {
  const auto has_port = [&, bit = bit_of(service)](const Record& record) {
    return record.kind == Record::Kind::ports && record.number == first_of_bitmap(service) &&
           (record.address.bytes[bit.first] & bit.second) == bit.second &&
           overlap(range, unpack(service, record.endpoint));
  };
  return record_table_.find_live(has_port).has_value();
}

Endpoint PortTable::listener_of(wire::ServiceId service, const wire::Gid& address,
                                bool from_network) const {
  const auto found = record_table_.find_live([&](const Record& record) {
    const bool listens = record.kind == Record::Kind::public_listener ||
                         (record.kind == Record::Kind::host_listener && !from_network);
    return listens && wire::ServiceId{record.number} == service && covers(record.address, address);
  });
  return found ? found->endpoint : Endpoint::none;
}

}  // namespace verbena::fabric

#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>

#include "fabric/record_table.hpp"
#include "os/random.hpp"
#include "wire/mad.hpp"

namespace verbena::fabric {

// Allocates the connection manager's ports across processes. Each port has a range of bytes in the
// registry file, with one byte for each address. A binding locks its address's byte, or the bytes
// of all addresses if it binds to the wildcard, so the kernel decides which bindings conflict. The
// table is not thread-safe: the caller must serialise its own threads.
//
// The kernel searches a file's locks linearly, which is too slow for the thousands of ephemeral
// ports that connecting IDs take. Such a port is therefore locked only while it is being taken, and
// after that it is a bit in a bitmap record. A process that has locked a port must also check those
// bitmaps.
class PortTable {
 public:
  struct Request {
    wire::PortSpace space{};
    wire::Gid address;
    std::uint16_t port = 0;  // 0 asks for any free port.
    bool is_dual = false;    // The IPv6 wildcard covers IPv4 addresses too.
    // The port may be shared with other shared bindings, as long as none of them listens.
    bool is_shared = false;
  };

  // Owns one port at one address, or at the wildcard, until it is destroyed.
  class Binding {
   public:
    // Throws a Refusal if the port is taken.
    Binding(PortTable& table, Request request);
    Binding(const Binding&) = delete;
    ~Binding();

    wire::ServiceId service() const { return service_id(request_.space, request_.port); }
    std::uint16_t port() const { return request_.port; }
    bool is_wildcard() const { return request_.address.is_wildcard(); }
    bool covers(const wire::Gid& address) const;
    // Narrows a dual-stack wildcard binding to IPv6 only.
    void keep_to_one_family();
    // Directs connection requests for the port to `endpoint`. Requests from other hosts are
    // included if `is_public`. Throws a Refusal if another binding shares the port.
    void listen(Endpoint endpoint, bool is_public);

   private:
    RegistryFile::Range range() const;
    bool overlaps_one_of_ours(RegistryFile::Range bytes, bool unless_shared) const;
    bool try_take(bool shared);
    int errno_of_conflict() const;
    void take_any();
    void unlock();

    PortTable& table_;
    Request request_;
    std::list<RecordTable::Entry> records_;
    // Set if a bitmap holds the port instead of a lock: the range under which it is recorded.
    std::optional<RegistryFile::Range> in_bitmap_;
  };

  PortTable(RegistryFile& file, RecordTable& table) : file_{file}, record_table_{table} {}

  // Finds the endpoint that listens for a service at an address, or `none`. A request from the
  // network matches only a public listener.
  Endpoint listener_of(wire::ServiceId service, const wire::Gid& address, bool from_network) const;

 private:
  // One record's worth of ports: 128 consecutive ports, all bound to the same address. The record's
  // `number` is the first port's service, `endpoint` is the packed byte range of the bound address,
  // and `address` holds the bits.
  struct Bitmap {
    Record record;
    std::optional<RecordTable::Entry> entry;
  };

  void set_bit(wire::ServiceId service, RegistryFile::Range range, bool is_set);
  bool is_in_a_bitmap(wire::ServiceId service, RegistryFile::Range range) const;

  RegistryFile& file_;
  RecordTable& record_table_;
  // This process's bindings. File locks do not detect conflicts within one process.
  std::multimap<wire::ServiceId, const Binding*> ours_;
  std::map<std::pair<std::uint32_t, Endpoint>, Bitmap> bitmaps_;
  // Ephemeral ports are taken in sequence, so that they share bitmaps.
  std::uint32_t next_port_ = os::random<std::uint32_t>();
};

// Whether a listener that is bound to `bound` accepts requests that are sent to `address`.
inline bool covers(const wire::Gid& bound, const wire::Gid& address) {
  return bound == address || (bound.is_wildcard() && bound.is_ipv4() == address.is_ipv4());
}

}  // namespace verbena::fabric

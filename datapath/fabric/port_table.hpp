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

// The connection manager's ports, across processes. Each port has a range of bytes in the file,
// with one byte for each address. A binding locks that byte, or the range if it is to the wildcard,
// so the kernel decides which bindings conflict. The caller keeps its own threads apart.
//
// The kernel searches a file's locks one by one, so they would not do for the thousands of ports
// that connecting IDs take. Such a port is locked only while it is being taken, and is then a bit
// in a notice. Whoever has locked a port looks at those too.
class PortTable {
 public:
  struct Request {
    wire::PortSpace space{};
    wire::Gid address;
    std::uint16_t port = 0;  // 0 for any that is free.
    bool is_dual = false;    // The IPv6 wildcard covers IPv4 too.
    bool is_shared = false;  // With others that are, for as long as none of them listens.
  };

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
    void keep_to_one_family();
    // Has requests for the port sent to `endpoint`. Throws a Refusal if the port is shared.
    void listen(Endpoint endpoint, bool is_public);

   private:
    RegistryFile::Range range() const;
    bool overlaps_one_of_ours(bool unless_shared) const;
    bool try_take(bool shared);
    void take_any();
    void unlock();

    PortTable& table_;
    Request request_;
    std::list<RecordTable::Entry> records_;
    std::optional<RegistryFile::Range> in_bitmap_;  // The range that it is shown with, if it is.
  };

  PortTable(RegistryFile& file, RecordTable& table) : file_{file}, record_table_{table} {}

  // Who takes requests for a service at an address. For another host, only a public listener does.
  Endpoint listener_of(wire::ServiceId service, const wire::Gid& address, bool from_network) const;

 private:
  // The ports of one notice: 128 in a row, all bound to the same address. The notice has the range
  // of the first in `number` and `endpoint`, and the bits in `address`.
  struct Bitmap {
    Record record;
    std::optional<RecordTable::Entry> entry;
  };

  void set_bit(wire::ServiceId service, RegistryFile::Range range, bool is_set);
  bool is_in_a_bitmap(wire::ServiceId service, RegistryFile::Range range) const;

  RegistryFile& file_;
  RecordTable& record_table_;
  std::multimap<wire::ServiceId, const Binding*> ours_;  // File locks do not keep these apart.
  std::map<std::pair<std::uint32_t, Endpoint>, Bitmap> bitmaps_;
  std::uint32_t next_port_ = os::random<std::uint32_t>();  // Ports in a row share a bitmap.
};

// Whether a listener that is bound to `bound` takes what is sent to `address`.
inline bool covers(const wire::Gid& bound, const wire::Gid& address) {
  return bound == address || (bound.is_wildcard() && bound.is_ipv4() == address.is_ipv4());
}

}  // namespace verbena::fabric

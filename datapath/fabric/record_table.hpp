#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "fabric/registry_file.hpp"
#include "fabric/version.hpp"
#include "wire/address.hpp"

namespace verbena::fabric {

// A fact that a process publishes to the other processes about one of its endpoints.
struct Record {
  enum class Kind : std::uint32_t {
    none,
    block,            // The endpoint owns block `number` of QP numbers or communication IDs.
    member,           // It is a member of the multicast group `address`.
    host_listener,    // It listens for service `number` at `address`, for this host only.
    public_listener,  // It listens like a host_listener, but for other hosts too.
    socket,           // Its socket is at position `number` on UDP port 4791 of `address`.
    ports,            // A bitmap of bound ports, from service `number` on. See PortTable.
    ring_socket,      // The process takes rings on a Unix socket, whose key is in `address`.
    query_socket,     // Likewise for queries. `number` is its PID, in its own PID namespace.
  };

  Kind kind = Kind::none;
  std::uint32_t number = 0;
  Endpoint endpoint = Endpoint::none;
  wire::Gid address;
};

// Holds the records of all processes, in the registry file. A process claims a slot for each record
// that it writes.
class RecordTable {
 public:
  // Keeps one record in the table, and removes it on destruction.
  class Entry {
   public:
    Entry(RecordTable& table, const Record& record);
    Entry(const Entry&) = delete;
    ~Entry();

    void rewrite(const Record& record) const { file_.write(at_, record); }

   private:
    RegistryFile& file_;
    const off_t at_;
  };

  explicit RecordTable(RegistryFile& file) : file_{file} {}

  // Reads every slot in one system call. The result includes stale records that killed processes
  // have left behind.
  std::vector<Record> read() const;
  // Whether the process that wrote a slot is still alive. This costs another system call.
  bool has_live_owner(std::size_t slot) const { return file_.is_claimed(place_of(slot)); }
  // Returns the first record that `matches` and whose process is still alive.
  template <class Matches>
  std::optional<Record> find_live(Matches matches) const {
    const std::vector<Record> records = read();
    for (std::size_t slot = 0; slot < records.size(); ++slot)
      if (matches(records[slot]) && has_live_owner(slot)) return records[slot];
    return std::nullopt;
  }

 private:
  static off_t place_of(std::size_t slot) {
    return RegistryFile::records_at + static_cast<off_t>(slot * sizeof(Record));
  }
  off_t claim_slot();

  RegistryFile& file_;
};

}  // namespace verbena::fabric

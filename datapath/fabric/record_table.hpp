#pragma once

#include <cstdint>
#include <vector>

#include "fabric/registry_file.hpp"
#include "fabric/version.hpp"
#include "wire/address.hpp"

namespace verbena::fabric {

// Something that a process wants the others to know of one of its endpoints.
struct Record {
  enum class Kind : std::uint32_t {
    none,
    block,            // It has the block of QP numbers `number`.
    member,           // It is in the multicast group `address`.
    host_listener,    // It listens for service `number` at `address`, for this host only.
    public_listener,  // The same, for other hosts too.
    socket,           // It has the `number`th socket on UDP port 4791 of `address`.
    ports,            // It has some of the ports from service `number` on. See PortTable.
  };

  Kind kind = Kind::none;
  std::uint32_t number = 0;
  Endpoint endpoint = Endpoint::none;
  wire::Gid address;
};

// The notices of all processes. Each has a slot that is leased to its author.
class RecordTable {
 public:
  // Takes its notice down when it goes.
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

  // Every slot, in one system call. A process that was killed has left its notices behind.
  std::vector<Record> read() const;
  // Tells those from the rest, at the cost of another call.
  bool has_live_owner(std::size_t slot) const { return file_.is_claimed(place_of(slot)); }

 private:
  static off_t place_of(std::size_t slot) {
    return RegistryFile::records_at + static_cast<off_t>(slot * sizeof(Record));
  }
  off_t claim_slot();

  RegistryFile& file_;
};

}  // namespace verbena::fabric

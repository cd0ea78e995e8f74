#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/counters.hpp"
#include "base/registration.hpp"
#include "fabric/port_table.hpp"
#include "fabric/record_table.hpp"
#include "fabric/registry_file.hpp"
#include "os/random.hpp"
#include "wire/mad.hpp"

namespace verbena::fabric {

// Records which of the processes that share a device owns what: QP numbers, multicast memberships
// and the connection manager's ports.
class Registry {
 public:
  static constexpr std::uint32_t block_size = 256;

  // A claim on 256 QP numbers, or on 65,536 communication IDs. The upper bits of either kind of
  // number are the index of its block.
  class Block {
   public:
    Block(Registry& registry, Endpoint owner);
    Block(const Block&) = delete;

    static std::uint32_t index_of(wire::Qpn qpn) { return static_cast<std::uint32_t>(qpn) >> 8; }
    static std::uint32_t index_of(wire::CommId id) { return static_cast<std::uint32_t>(id) >> 16; }
    std::uint32_t index() const { return index_; }
    wire::Qpn qpn(std::uint32_t nth) const {
      return wire::Qpn{index_ << 8 | static_cast<std::uint8_t>(first_qp_ + nth)};
    }
    wire::CommId comm_id(std::uint32_t nth) const {
      return wire::CommId{index_ << 16 | static_cast<std::uint16_t>(first_id_ + nth)};
    }

   private:
    // Another host may remember our numbers for a while after the last process here has exited and
    // the registry has been removed. So numbering within a block starts at a random offset.
    const std::uint16_t first_id_ = os::random<std::uint16_t>();
    const std::uint16_t first_qp_;
    const std::uint32_t index_;
    const Registration claim_;
    const RecordTable::Entry record_;
  };

  // Tells the fabric about one of this process's Unix sockets, and gives the socket its key. Each
  // socket has a key of its own, so a stranger who takes a dead member's name learns nothing of
  // use.
  class Socket {
   public:
    Socket(Registry& registry, Record::Kind kind, ProcessId id);
    const SocketKey& key() const { return key_; }

   private:
    const SocketKey key_ = os::random<SocketKey>();
    const RecordTable::Entry record_;
  };

  explicit Registry(Home home, Numbering numbering = Numbering::random)
      : file_{std::move(home), numbering} {}

  // Claims the next free block. Blocks are handed out round-robin, so a number is not reused soon.
  std::shared_ptr<const Block> claim(Endpoint owner) {
    return std::make_shared<const Block>(*this, owner);
  }
  // Finds the endpoint that owns the block of a QP number or communication ID, or `none`.
  Endpoint find(auto number) const { return owner_of(Block::index_of(number)); }

  Registration join(const wire::Gid& group, Endpoint member);
  // The result may include members whose process has died.
  std::vector<Endpoint> members_of(const wire::Gid& group) const;

  // Tells other processes that this one uses the thing called `name`, such as an XRC domain, for as
  // long as the Registration lives. Any number of processes may mark the same name.
  Registration mark(std::uint64_t name);
  bool is_marked_by_another(std::uint64_t name) const;

  // Returns the key of another process's Socket, or nothing if that process has ended.
  std::optional<SocketKey> key_of(Record::Kind kind, ProcessId id) const;

  // The sum of what the fabric's processes have added, including those that have ended.
  DeviceCounters totals() const { return file_.read<DeviceCounters>(RegistryFile::totals_at); }
  // Returns false, and adds nothing, if another process is adding.
  bool try_add_to_totals(const DeviceCounters& growth);

  const Home& home() const { return file_.home(); }
  PortTable& ports() { return ports_; }
  RecordTable& record_table() { return record_table_; }
  const RecordTable& record_table() const { return record_table_; }
  std::uint64_t secret() const { return file_.secret(); }
  uid_t user() const { return file_.user(); }
  void leave() { file_.leave(); }

 private:
  std::uint32_t claim_next_block();
  Endpoint owner_of(std::uint32_t block) const;

  RegistryFile file_;
  RecordTable record_table_{file_};
  PortTable ports_{file_, record_table_};
};

}  // namespace verbena::fabric

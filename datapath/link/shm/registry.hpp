#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/hold.hpp"
#include "link/shm/version.hpp"
#include "os/fd.hpp"
#include "wire/address.hpp"
#include "wire/headers.hpp"

namespace verbena::shm {

// The file through which processes share a device. It leases QP numbers in blocks, and says which
// endpoint has each block, and which have joined each multicast group. A lease is a lock on the
// block's entry, which the kernel drops however its process ends. There is no other lock, so a
// stopped process holds up nobody.
class Registry {
 public:
  static constexpr std::uint32_t block_size = 256;

  class Block {
   public:
    Block(Registry& registry, std::uint32_t index) : registry_{registry}, index_{index} {}
    Block(const Block&) = delete;
    ~Block() { registry_.release(index_); }

    wire::Qpn qpn(std::uint32_t offset) const { return wire::Qpn{index_ * block_size + offset}; }

   private:
    Registry& registry_;
    std::uint32_t index_;
  };

  // The name that this user's processes in this network namespace share.
  static std::string shared_name();

  // With an empty name the registry is private to this object.
  explicit Registry(std::string name);
  Registry(const Registry&) = delete;
  ~Registry() { leave(); }

  // Blocks go round in a cycle, so a number is not reused soon.
  std::shared_ptr<const Block> lease(Endpoint owner);
  // Who last had the block of `qpn`. That endpoint may be gone.
  Endpoint find(wire::Qpn qpn) const;

  Hold join(const wire::Gid& group, Endpoint member);
  // Some of them may be gone.
  std::vector<Endpoint> members_of(const wire::Gid& group) const;

  // Shows the other processes that we use something of this name. Any number of them may.
  Hold mark(std::uint64_t name);
  bool is_marked_by_another(std::uint64_t name) const;

  // Removes the file, if no other process uses it.
  void leave();

 private:
  bool try_join();
  void write_header() const;
  bool try_lease(std::uint32_t index);
  void release(std::uint32_t index);

  const std::string name_;
  os::Fd file_;
  std::mutex mutex_;
  std::set<std::uint32_t> leased_;  // File locks do not keep us out of our own blocks.
};

}  // namespace verbena::shm

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/config.hpp"
#include "engine/host.hpp"
#include "wire/address.hpp"

namespace verbena {

// Who the device is on the network: its GUID and GIDs, and which destinations are its own host.
class Port {
 public:
  // The last slot is always empty, as programs that scan the table expect.
  static constexpr std::size_t gid_table_size = 16;

  struct GidEntry {
    wire::Gid gid;
    std::string interface;  // Empty if the kernel has no such interface.
  };

  // Throws an Error if `--netdev` names an interface that cannot be used.
  Port(const Config& config, const std::vector<Interface>& host);

  const wire::Guid& guid() const { return guid_; }
  // By convention, entry 0 is link-local and entry 1 the first IPv4 address.
  const std::vector<GidEntry>& gids() const { return gids_; }
  // The largest path MTU that the `--netdev` interface carries.
  std::uint32_t netdev_mtu() const { return netdev_mtu_; }

  bool is_local(const wire::Gid& gid) const;

 private:
  void fill_table(const std::vector<Interface>& interfaces);

  wire::Guid guid_{};
  std::vector<GidEntry> gids_;
  std::vector<wire::Gid> local_;
  std::uint32_t netdev_mtu_ = 0;
};

}  // namespace verbena

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "objects/ah.hpp"
#include "port/host.hpp"
#include "wire/packet.hpp"

namespace verbena {

// The device's identity on the network: its GUID, its GIDs, and which destinations are on its own
// host.
class Port {
 public:
  // The last slot is always empty, as programs that scan the table expect.
  static constexpr std::size_t gid_table_size = 16;

  struct GidEntry {
    friend bool operator==(const GidEntry&, const GidEntry&) = default;
    bool is_empty() const { return gid == wire::Gid{}; }

    wire::Gid gid;
    std::string interface;  // Empty if the GID belongs to no kernel interface.
  };

  // Throws an Error if `--netdev` names an interface that cannot be used.
  Port(const Config& config, const std::vector<Interface>& host);
  // Updates the port after the host's interfaces have changed. The GUID stays the same, and each
  // remaining GID keeps its index.
  void follow(const Config& config, const std::vector<Interface>& host);

  const wire::Guid& guid() const { return guid_; }
  // By convention, entry 0 is link-local and entry 1 the first IPv4 address.
  const std::vector<GidEntry>& gids() const { return gids_; }
  bool has_network() const { return has_network_; }
  bool is_active() const { return is_active_ && is_enabled_; }
  // `verbena inject` can take the port down, whatever the state of its interface.
  bool is_enabled() const { return is_enabled_; }
  void set_enabled(bool is_enabled) { is_enabled_ = is_enabled; }
  // For a link whose carrier the kernel does not report, such as a DPDK port.
  bool has_carrier() const { return is_active_; }
  void set_carrier(bool has_carrier) { is_active_ = has_carrier; }
  // The largest path MTU that the `--netdev` interface carries.
  std::uint32_t mtu() const { return mtu_; }
  // The current state of the `--netdev` interface. Its index is 0 while it does not exist.
  const Interface& netdev() const { return netdev_; }

  bool is_local(const wire::Gid& gid) const;
  // Returns the first GID of the given IP version.
  std::optional<wire::Gid> first_gid(bool ipv4) const;

  // Turns an address vector into a route. The destination GID decides between shared memory and the
  // network link. Throws an Error if the address is invalid or unreachable.
  Destination resolve(const ibv_ah_attr& address, wire::Service service) const;

 private:
  void fill_table(const std::vector<Interface>& interfaces);
  wire::Gid source_for(const wire::Gid& destination, std::size_t index) const;

  bool has_network_;
  Interface netdev_;
  wire::Guid guid_{};
  std::vector<GidEntry> gids_;
  std::vector<wire::Gid> local_;
  bool is_active_ = true;
  bool is_enabled_ = true;
  std::uint32_t mtu_ = wire::max_mtu;
};

}  // namespace verbena

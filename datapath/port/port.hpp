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
    // False for the GID 0 of an InfiniBand port, which no interface has.
    bool is_address() const { return !is_empty() && !address_in(gid); }

    wire::Gid gid;
    std::string interface;  // Empty if the GID belongs to no kernel interface.
  };

  // Throws an Error if `--netdev` names an interface that cannot be used, or if a real device
  // has one of our names.
  Port(const Config& config, const std::vector<Interface>& host);
  // Updates the port after the host's interfaces have changed. The GUID stays the same, and each
  // remaining GID keeps its index.
  void follow(const Config& config, const std::vector<Interface>& host);

  const wire::Guid& guid() const { return guid_; }
  // By convention, entry 0 is link-local and entry 1 the first IPv4 address.
  const std::vector<GidEntry>& gids() const { return gids_; }
  bool is_infiniband() const { return is_infiniband_; }
  wire::Lid lid() const { return is_infiniband_ ? lid_of(gids_.front().gid) : wire::Lid::none; }
  // Returns the LID that leads along this route, or `none` if only a GID does.
  wire::Lid lid_for(const wire::Route& route) const;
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

  // Turns an address vector into a route. The destination decides between shared memory and the
  // network link. Throws an Error if the address is invalid or unreachable.
  Destination resolve(const ibv_ah_attr& address, wire::Service service) const;

 private:
  void fill_table(const std::vector<Interface>& interfaces);
  void update_table(const std::vector<GidEntry>& wanted);
  wire::Gid source_for(const wire::Gid& destination, std::size_t index) const;
  Destination resolve_gid(const ibv_ah_attr& address, bool is_datagram) const;
  Destination resolve_lid(const ibv_ah_attr& address) const;
  wire::Gid ipv4_address() const { return *address_in(gids_.front().gid); }

  bool is_infiniband_;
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

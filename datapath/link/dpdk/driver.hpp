#pragma once

#include <rte_ethdev.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace verbena::dpdk {

// What a port's driver can do. The software ones say little that is true, and are corrected here.
class Driver {
 public:
  explicit Driver(std::uint16_t port);

  const rte_eth_dev_info& info() const { return info_; }
  bool is_memif() const { return name() == "net_memif"; }
  bool is_memif_client() const;
  bool is_af_xdp() const { return name() == "net_af_xdp"; }

  // The largest IP packet that the port is to carry. Throws an Error if `wanted` is too much.
  std::uint32_t choose_mtu(std::optional<std::uint32_t> wanted) const;
  // For that MTU: the one to configure, and the room that a frame needs in an mbuf.
  std::uint32_t mtu_to_configure(std::uint32_t mtu) const;
  std::uint16_t data_room(std::uint32_t mtu) const;

 private:
  // Of a driver that carries whatever fits its own buffers, and always claims an MTU of 1500.
  struct Buffers {
    const char* option;
    std::uint32_t size;
    std::uint32_t overhead;
  };

  std::string_view name() const { return info_.driver_name; }
  std::string option(const char* key, const char* otherwise) const;
  std::optional<Buffers> own_buffers() const;

  rte_eth_dev_info info_{};
};

}  // namespace verbena::dpdk

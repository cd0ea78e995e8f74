#pragma once

#include <rte_ethdev.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace verbena::dpdk {

// Reports the capabilities of a port's driver. The software drivers misreport theirs, and this
// class corrects them.
class Driver {
 public:
  explicit Driver(std::uint16_t port);

  const rte_eth_dev_info& info() const { return info_; }
  bool is_memif() const { return name() == "net_memif"; }
  bool is_memif_client() const;
  bool is_af_xdp() const { return name() == "net_af_xdp"; }
  // Whether it is safe to ask the driver for receive interrupts.
  bool may_have_interrupts() const;

  // Returns the number of queues in each direction. Throws an Error if the port has fewer than
  // `wanted`.
  std::uint16_t choose_queues(std::optional<unsigned> wanted) const;
  // Returns the largest IP packet that the port will carry. Throws an Error if `wanted` is too
  // large.
  std::uint32_t choose_mtu(std::optional<std::uint32_t> wanted) const;
  // Given the result of `choose_mtu`, these return the MTU to configure in DPDK, and the data room
  // that an mbuf needs.
  std::uint32_t mtu_to_configure(std::uint32_t mtu) const;
  std::uint16_t data_room(std::uint32_t mtu) const;

 private:
  // Describes the buffers of a driver that always reports an MTU of 1500, but carries any frame
  // that fits those buffers. `option` is the device argument that sets their size.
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

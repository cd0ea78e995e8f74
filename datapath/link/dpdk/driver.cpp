#include "link/dpdk/driver.hpp"

#include <rte_devargs.h>
#include <rte_kvargs.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "link/dpdk/eal.hpp"
#include "wire/frame.hpp"
#include "wire/packet.hpp"

namespace verbena::dpdk {
namespace {

constexpr std::uint32_t framing = wire::ethernet_size + wire::vlan_tag_size;

}  // namespace

Driver::Driver(std::uint16_t port) { check(rte_eth_dev_info_get(port, &info_), "query the port"); }

std::string Driver::option(const char* key, const char* otherwise) const {
  const rte_devargs* devargs = rte_dev_devargs(info_.device);
  const std::unique_ptr<rte_kvargs, decltype(&rte_kvargs_free)> options{
      rte_kvargs_parse(devargs ? devargs->args : "", nullptr), rte_kvargs_free};
  const char* value = rte_kvargs_get(options.get(), key);
  return value ? value : otherwise;
}

bool Driver::is_memif_client() const {
  const std::string role = is_memif() ? option("role", "client") : "";
  return role == "client" || role == "slave";
}

// Only a PCI device is asked, and not one on UIO, where virtio is left unusable by a request that
// it refuses. Of the software drivers, net_tap would raise the interrupt before its frame can be
// received.
bool Driver::may_have_interrupts() const {
  const auto device = std::filesystem::path{"/sys/bus/pci/devices"} / rte_dev_name(info_.device);
  std::error_code ignored;
  return exists(device, ignored) && !exists(device / "uio", ignored);
}

std::optional<Driver::Buffers> Driver::own_buffers() const {
  const auto sized_by = [&](const char* key, std::uint32_t overhead) {
    const auto size = std::strtoul(option(key, "2048").c_str(), nullptr, 10);
    return Buffers{key, static_cast<std::uint32_t>(std::min(size, 1UL << 15)), overhead};
  };
  if (is_memif()) return sized_by("bsize", wire::ethernet_size);
  // The kernel's own header precedes the frame in each buffer.
  if (name() == "net_af_packet") return sized_by("framesz", 66 + framing);
  return std::nullopt;
}

// A memif server cannot ask how many queues its client has set up, and using any other would
// corrupt the first. So memif has one, unless the user says that both ends have more.
std::uint16_t Driver::choose_queues(std::optional<unsigned> wanted) const {
  const auto most = std::min<unsigned>({lane_count, info_.max_rx_queues, info_.max_tx_queues});
  const unsigned queues = wanted.value_or(is_memif() ? 1 : most);
  if (queues > most)
    throw Error{EINVAL, "--dpdk-queues {}: this {} port has only {}; ask for fewer", queues, name(),
                most};
  return static_cast<std::uint16_t>(queues);
}

std::uint32_t Driver::choose_mtu(std::optional<std::uint32_t> wanted) const {
  const std::optional<Buffers> buffers = own_buffers();
  const std::uint32_t most =
      buffers ? std::max(buffers->size, buffers->overhead) - buffers->overhead
              : std::min<std::uint32_t>(info_.max_mtu, info_.max_rx_pktlen - framing);
  if (buffers && wire::path_mtu_within(most) == 0)
    throw Error{EINVAL, "--dpdk: {}'s {} is too small for RoCEv2; use 2048 or more", name(),
                buffers->option};

  // Default to jumbo frames only on memif, where there is no switch that might drop them.
  const std::uint32_t usual = is_memif() ? most : std::min<std::uint32_t>(most, RTE_ETHER_MTU);
  const std::uint32_t mtu = std::min(wanted.value_or(usual), wire::link_mtu_for(wire::max_mtu));
  if (mtu > most)
    throw Error{EINVAL,
                "--mtu {}: this {} port carries at most {}; ask for less{}",
                wanted.value_or(mtu),
                name(),
                most,
                buffers ? fmt::format(", or raise its {}", buffers->option) : ""};
  return mtu;
}

std::uint32_t Driver::mtu_to_configure(std::uint32_t mtu) const {
  return own_buffers() ? RTE_ETHER_MTU : std::max<std::uint32_t>(mtu, RTE_ETHER_MTU);
}

// Some NICs round an mbuf's data room down to a power of two, and would split a frame that does not
// fit. So the size is rounded up to one.
std::uint16_t Driver::data_room(std::uint32_t mtu) const {
  const std::optional<Buffers> buffers = own_buffers();
  const std::uint32_t frame = mtu_to_configure(mtu) + framing + RTE_ETHER_CRC_LEN;
  std::uint32_t room = buffers ? buffers->size : std::bit_ceil(frame);
  // A memif server's buffer size is chosen by its client, so allow for the largest frame.
  if (is_memif()) room = wire::link_mtu_for(wire::max_mtu) + framing;
  if (is_af_xdp()) room = std::max(frame + 256, 2048U);  // XDP needs its own headroom.
  return static_cast<std::uint16_t>(RTE_PKTMBUF_HEADROOM + room);
}

}  // namespace verbena::dpdk

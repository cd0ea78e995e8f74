#include "link/dpdk/ethdev.hpp"

#include <rte_devargs.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_kvargs.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>

#include "base/error.hpp"
#include "link/dpdk/eal.hpp"
#include "link/dpdk/interrupt_gate.hpp"
#include "os/wait_set.hpp"
#include "wire/frame.hpp"
#include "wire/packet.hpp"

namespace verbena::dpdk {
namespace {

constexpr std::uint16_t ring_size = 1024;
constexpr unsigned mempool_size = 4 * ring_size - 1;
constexpr std::uint16_t mbuf_size = RTE_PKTMBUF_HEADROOM + wire::max_mtu + 256;
constexpr Duration wait_for_memif_server = 5s;

void check(int result, std::string_view step) {
  if (result < 0)
    throw Error{ENODEV, "--dpdk: cannot {}: {}", step, take_complaint(rte_strerror(-result))};
}

std::string driver_option(const rte_eth_dev_info& info, const char* name, const char* otherwise) {
  const rte_devargs* devargs = rte_dev_devargs(info.device);
  const std::unique_ptr<rte_kvargs, decltype(&rte_kvargs_free)> options{
      rte_kvargs_parse(devargs ? devargs->args : "", nullptr), rte_kvargs_free};
  const char* value = rte_kvargs_get(options.get(), name);
  return value ? value : otherwise;
}

// memif always claims an MTU of 1500, but carries whatever fits its buffers.
std::uint32_t memif_mtu(const rte_eth_dev_info& info) {
  const auto size = static_cast<std::uint32_t>(
      std::strtoul(driver_option(info, "bsize", "2048").c_str(), nullptr, 10));
  return std::max(size, wire::ethernet_size) - wire::ethernet_size;
}

}  // namespace

// The interrupt thread may use the gate until the process ends, so it is never freed.
Ethdev::Ethdev(std::uint16_t port) : port_{port}, gate_{*new os::PoliteMutex} {
  try {
    configure();
    start();
  } catch (...) {
    close();
    throw;
  }
}

void Ethdev::configure() {
  rte_eth_dev_info info{};
  check(rte_eth_dev_info_get(port_, &info), "query the port");
  is_memif_ = std::string_view{info.driver_name} == "net_memif";
  const std::string role = is_memif_ ? driver_option(info, "role", "client") : "";
  is_memif_client_ = role == "client" || role == "slave";
  mtu_ = is_memif_ ? memif_mtu(info) : RTE_ETHER_MTU;
  if (wire::path_mtu_within(mtu_) == 0)
    throw Error{EINVAL, "--dpdk: memif's bsize is too small for RoCEv2; use 2048 or more"};

  // Our threads are not DPDK's and so have no mempool cache. A stack reuses warm buffers anyway.
  const int socket = rte_eth_dev_socket_id(port_);
  mempool_ =
      rte_pktmbuf_pool_create_by_ops("verbena", mempool_size, 0, 0, mbuf_size, socket, "stack");
  check(mempool_ ? 0 : -rte_errno, "create a mempool (give the EAL more memory, as in -m 128)");

  const rte_eth_conf defaults{};
  std::uint16_t rx_size = ring_size;
  std::uint16_t tx_size = ring_size;
  check(rte_eth_dev_configure(port_, 1, 1, &defaults), "configure the port");
  check(rte_eth_dev_adjust_nb_rx_tx_desc(port_, &rx_size, &tx_size), "size the port's rings");
  check(rte_eth_rx_queue_setup(port_, 0, rx_size, socket, nullptr, mempool_), "set up receiving");
  check(rte_eth_tx_queue_setup(port_, 0, tx_size, socket, nullptr), "set up sending");

  rte_ether_addr address{};
  check(rte_eth_macaddr_get(port_, &address), "read the port's MAC address");
  std::memcpy(mac_.data(), address.addr_bytes, mac_.size());
}

void Ethdev::start() {
  if (is_memif_) InterruptGate::install(gate_, port_);
  if (is_memif_client_) return connect_to_memif_server();
  std::scoped_lock lock{gate_};
  check(rte_eth_dev_start(port_), "start the port");
}

// The two are often launched together. Until the server has started its port, its socket is either
// missing or hangs up, and the driver never calls again.
void Ethdev::connect_to_memif_server() {
  constexpr Duration handshake = 500ms;
  const Time limit = os::now() + wait_for_memif_server;
  for (Time call_at{};; std::this_thread::sleep_for(2ms)) {
    std::scoped_lock lock{gate_};
    if (is_link_up(port_)) return;
    if (os::now() < call_at) continue;
    if (call_at > limit) check(-ENOTCONN, "start memif (is its server, role=server, running?)");
    rte_eth_dev_stop(port_);
    const bool has_called = rte_eth_dev_start(port_) == 0;
    call_at = os::now() + (has_called ? handshake : 10ms);
  }
}

bool Ethdev::allocate(std::span<rte_mbuf*> mbufs) {
  return rte_pktmbuf_alloc_bulk(mempool_, mbufs.data(), static_cast<unsigned>(mbufs.size())) == 0;
}

std::size_t Ethdev::receive(std::span<rte_mbuf*> mbufs) {
  const std::unique_lock lock{gate_, std::try_to_lock};
  if (!lock || !is_open_) return 0;
  return rte_eth_rx_burst(port_, 0, mbufs.data(), static_cast<std::uint16_t>(mbufs.size()));
}

std::size_t Ethdev::transmit(std::span<rte_mbuf*> mbufs) {
  std::scoped_lock lock{gate_};
  if (!is_open_) return 0;
  return rte_eth_tx_burst(port_, 0, mbufs.data(), static_cast<std::uint16_t>(mbufs.size()));
}

void Ethdev::hear_multicast() {
  std::scoped_lock lock{gate_};
  // A port that has no filter, such as memif, has no switch for it either.
  if (const int result = rte_eth_allmulticast_enable(port_); result != -ENOTSUP)
    check(result, "receive multicast");
}

// Also removes memif's socket file, which would keep the next server from starting.
void Ethdev::close() {
  std::scoped_lock lock{gate_};
  if (!std::exchange(is_open_, false)) return;
  rte_eth_dev_stop(port_);
  rte_eth_dev_close(port_);
}

}  // namespace verbena::dpdk

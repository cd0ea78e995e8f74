#include "link/dpdk/ethdev.hpp"

#include <net/if.h>
#include <rte_errno.h>
#include <sys/ioctl.h>

#include <array>
#include <cstring>

#include "base/error.hpp"
#include "link/dpdk/eal.hpp"
#include "os/clock.hpp"
#include "os/fd.hpp"
#include "os/log.hpp"
#include "os/uncancellable.hpp"

namespace verbena::dpdk {
namespace {

using ether::Frame, wire::Checksum;
using Burst = std::array<rte_mbuf*, ether::Nic::max_burst>;

constexpr std::uint16_t ring_size = 1024;
constexpr unsigned cache_size = 2 * ether::Nic::max_burst;

// A mempool has a cache for each of DPDK's logical cores, which drivers use too. Our threads belong
// to the program and have no such core. So a thread takes its lane's number as one, for one call.
class LaneAsCore {
 public:
  explicit LaneAsCore(unsigned lane) : before_{std::exchange(core_, lane)} {}
  LaneAsCore(const LaneAsCore&) = delete;
  ~LaneAsCore() { core_ = before_; }

 private:
  unsigned& core_ = RTE_PER_LCORE(_lcore_id);
  const unsigned before_;
};

// Asks the kernel for an interface's state, because the drivers that run on top of a kernel
// interface do not report it.
bool is_running(unsigned interface_index) {
  const os::Fd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "ask about an interface"};
  ifreq request{};
  request.ifr_ifindex = static_cast<int>(interface_index);
  return ioctl(socket.get(), SIOCGIFNAME, &request) == 0 &&
         ioctl(socket.get(), SIOCGIFFLAGS, &request) == 0 && (request.ifr_flags & IFF_RUNNING) != 0;
}

Frame frame_of(rte_mbuf* mbuf) {
  const bool is_checked =
      (mbuf->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_GOOD;
  return {mbuf, rte_pktmbuf_mtod(mbuf, std::byte*), mbuf->data_len,
          is_checked ? Checksum::offloaded : Checksum::ours, 0};
}

rte_mbuf* mbuf_of(const Frame& frame) { return static_cast<rte_mbuf*>(frame.buffer); }

rte_mbuf* ready_to_send(const Frame& frame) {
  rte_mbuf* mbuf = mbuf_of(frame);
  mbuf->pkt_len = mbuf->data_len = frame.size;
  if (frame.checksum == Checksum::offloaded) {
    mbuf->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM;
    mbuf->tx_offload = rte_mbuf_tx_offload(frame.ip_offset, wire::ipv4_size, 0, 0, 0, 0, 0);
  }
  return mbuf;
}

}  // namespace

// DPDK's interrupt thread may use the `gate_` mutex until the process ends, so it is never freed.
Ethdev::Ethdev(std::uint16_t port, const Settings& settings)
    : port_{port}, driver_{port}, gate_{*new PortLock} {
  try {
    traits_.mtu = driver_.choose_mtu(settings.mtu);
    traits_.queues = driver_.choose_queues(settings.queues);
    make_mempool();
    if (!driver_.may_have_interrupts() || !start_with_interrupt()) {
      configure(false);
      start();
    }
    wait_for_link();
  } catch (...) {
    close();
    throw;
  }
}

// The stack driver hands out the buffers that were used last, which are still in the processor's
// cache.
void Ethdev::make_mempool() {
  // AF_XDP keeps more buffers in its rings than it is asked to, and needs them laid out without
  // gaps.
  const unsigned count = (driver_.is_af_xdp() ? 4 + 4 * traits_.queues : 4) * ring_size - 1;
  const unsigned flags = driver_.is_af_xdp() ? RTE_MEMPOOL_F_NO_IOVA_CONTIG : 0;
  mempool_ = rte_mempool_create_empty(
      "verbena", count, sizeof(rte_mbuf) + driver_.data_room(traits_.mtu), cache_size,
      sizeof(rte_pktmbuf_pool_private), rte_eth_dev_socket_id(port_), flags);
  const auto step = "create a mempool (give the EAL more memory, as in -m 128)";
  check(mempool_ ? rte_mempool_set_ops_byname(mempool_, "stack", nullptr) : -rte_errno, step);
  rte_pktmbuf_pool_init(mempool_, nullptr);
  check(rte_mempool_populate_default(mempool_), step);
  rte_mempool_obj_iter(mempool_, rte_pktmbuf_init, nullptr);
}

// DPDK cannot be asked whether a driver has receive interrupts. One that lacks them either refuses
// to start, or starts without.
bool Ethdev::start_with_interrupt() try {
  configure(true);
  start();
  interrupt_.emplace(port_, traits_.queues);
  return true;
} catch (const Error&) {
  return is_started_;
}

// Only the IPv4 header checksum is offloaded. RoCEv2 does not use the UDP checksum, and ordinary
// NICs cannot compute the ICRC.
void Ethdev::configure(bool with_interrupt) {
  rte_eth_conf config{};
  config.intr_conf.rxq = with_interrupt;
  config.rxmode.mtu = driver_.mtu_to_configure(traits_.mtu);
  config.rxmode.offloads = driver_.info().rx_offload_capa & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM;
  config.txmode.offloads = driver_.info().tx_offload_capa & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM;
  if (config.txmode.offloads != 0) traits_.checksum = Checksum::offloaded;
  const auto queues = static_cast<std::uint16_t>(traits_.queues);
  // Connections differ in their UDP source ports, so RSS spreads them over the queues.
  const std::uint64_t hashed =
      driver_.info().flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
  if (queues > 1 && hashed != 0) {
    config.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    config.rx_adv_conf.rss_conf.rss_hf = hashed;
  }

  // The rings of all queues together must leave the mempool some buffers. memif's rings hold none.
  const bool is_divided = queues > 1 && !driver_.is_memif();
  std::uint16_t rx_size = is_divided ? ring_size / 2 : ring_size;
  std::uint16_t tx_size = is_divided ? ring_size / 4 : ring_size;
  const int socket = rte_eth_dev_socket_id(port_);
  check(rte_eth_dev_configure(port_, queues, queues, &config), "configure the port");
  check(rte_eth_dev_adjust_nb_rx_tx_desc(port_, &rx_size, &tx_size), "size the port's rings");
  for (std::uint16_t queue = 0; queue < queues; ++queue) {
    check(rte_eth_rx_queue_setup(port_, queue, rx_size, socket, nullptr, mempool_),
          "set up receiving");
    check(rte_eth_tx_queue_setup(port_, queue, tx_size, socket, nullptr), "set up sending");
  }
  traits_.ring_size = rx_size;
  traits_.has_one_peer = driver_.is_memif();

  rte_ether_addr address{};
  check(rte_eth_macaddr_get(port_, &address), "read the port's MAC address");
  std::memcpy(traits_.mac.data(), address.addr_bytes, traits_.mac.size());
}

void Ethdev::start() {
  if (driver_.is_memif()) interrupt_gate_ = &InterruptGate::install(gate_, port_);
  if (driver_.is_memif_client()) return wait_for_memif_server();
  std::scoped_lock lock{gate_};
  check(rte_eth_dev_start(port_), "start the port");
  is_started_ = true;
  // A port without a multicast filter returns ENOTSUP, and receives all groups anyway. An untrusted
  // virtual function may refuse, and still serves IPv4, since ARP uses broadcasts.
  if (const int result = rte_eth_allmulticast_enable(port_); result < 0 && result != -ENOTSUP)
    os::log(
        fmt::format("--dpdk: the port refuses to receive all multicast ({}), so IPv6 peers "
                    "may not find it, and groups may get no packets. On a virtual function, "
                    "run `ip link set PF vf N trust on`",
                    take_error_message(rte_strerror(-result))));
}

// A NIC takes seconds to negotiate, and programs give up at once on a port that is down.
void Ethdev::wait_for_link() {
  if (driver_.is_memif()) return;
  rte_eth_link link{};
  if (const int result = rte_eth_link_get(port_, &link); result != -ENOTSUP)
    check(result, "wait for the port's link");
}

// The client and the server are often launched together, so the server gets a few seconds.
void Ethdev::wait_for_memif_server() {
  std::unique_lock lock{gate_};
  interrupt_gate_->while_link_is_down([this] { reconnect_to_memif_server(); });
  for (const Time limit = os::now() + 5s; !is_link_up(port_);) {
    if (os::now() > limit && traits_.queues > 1 && is_started_)
      check(-ENOTCONN, "connect to the memif server (has it as many --dpdk-queues?)");
    if (os::now() > limit) check(-ENOTCONN, "start memif (is its server, role=server, running?)");
    lock.unlock();
    std::this_thread::sleep_for(2ms);
    lock.lock();
  }
}

// The driver tries to connect only once, when the port starts. That fails while the server's socket
// is missing, and a server that has not started its own port yet drops the connection.
void Ethdev::reconnect_to_memif_server() {
  constexpr Duration handshake = 500ms;
  if (os::now() < reconnect_at_) return;
  rte_eth_dev_stop(port_);
  is_started_ = rte_eth_dev_start(port_) == 0;
  reconnect_at_ = os::now() + (is_started_ ? handshake : 10ms);
}

// memif reports no carrier state, because a server's link is down until its client connects, and
// the server's program must not give up because of that.
std::optional<bool> Ethdev::carrier() {
  if (driver_.is_memif()) return std::nullopt;
  if (driver_.info().if_index != 0) return is_running(driver_.info().if_index);
  std::scoped_lock lock{gate_.for_queries()};
  return is_open_ && is_link_up(port_);
}

bool Ethdev::allocate(unsigned lane, std::span<Frame> frames) {
  const LaneAsCore as_core{lane};
  Burst mbufs;  // NOLINT(*-member-init): each that is read has been set.
  if (rte_pktmbuf_alloc_bulk(mempool_, mbufs.data(), static_cast<unsigned>(frames.size())) != 0)
    return false;
  std::ranges::transform(std::span{mbufs}.first(frames.size()), frames.begin(), frame_of);
  return true;
}

std::size_t Ethdev::receive(unsigned lane, unsigned queue, std::span<Frame> frames) {
  const std::unique_lock lock{gate_.for_lane(lane), std::try_to_lock};
  if (!lock || !is_started_) return 0;
  const LaneAsCore as_core{lane};
  const os::Uncancellable uncancellable;  // Some drivers make system calls.
  Burst mbufs;                            // NOLINT(*-member-init)
  const std::size_t count = rte_eth_rx_burst(port_, static_cast<std::uint16_t>(queue), mbufs.data(),
                                             static_cast<std::uint16_t>(frames.size()));
  std::ranges::transform(std::span{mbufs}.first(count), frames.begin(), frame_of);
  return count;
}

std::size_t Ethdev::transmit(unsigned lane, unsigned queue, std::span<const Frame> frames) {
  Burst mbufs;  // NOLINT(*-member-init)
  std::ranges::transform(frames, mbufs.begin(), ready_to_send);
  std::scoped_lock lock{gate_.for_lane(lane)};
  if (!is_started_) return 0;
  const LaneAsCore as_core{lane};
  const os::Uncancellable uncancellable;
  return rte_eth_tx_burst(port_, static_cast<std::uint16_t>(queue), mbufs.data(),
                          static_cast<std::uint16_t>(frames.size()));
}

void Ethdev::release(unsigned lane, std::span<const Frame> frames) {
  const LaneAsCore as_core{lane};
  Burst mbufs;  // NOLINT(*-member-init)
  std::ranges::transform(frames, mbufs.begin(), mbuf_of);
  rte_pktmbuf_free_bulk(mbufs.data(), static_cast<unsigned>(frames.size()));
}

bool Ethdev::request_interrupt() {
  if (!interrupt_) return false;
  std::scoped_lock lock{gate_};
  const os::Uncancellable uncancellable;
  return is_started_ && interrupt_->request();
}

void Ethdev::cancel_interrupt() {
  if (!interrupt_) return;
  std::scoped_lock lock{gate_};
  const os::Uncancellable uncancellable;
  if (is_started_) interrupt_->cancel();
}

// This also removes a memif server's socket file.
void Ethdev::close() {
  std::scoped_lock lock{gate_};
  if (!std::exchange(is_open_, false)) return;
  if (interrupt_gate_) interrupt_gate_->while_link_is_down({});
  is_started_ = false;
  rte_eth_dev_stop(port_);
  rte_eth_dev_close(port_);
}

}  // namespace verbena::dpdk

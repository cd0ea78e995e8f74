#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <string_view>

namespace verbena {

// Each counter is written under its lane's lock, so none is atomic. A counter that kernel rxe or a
// hardware adapter also has uses the same name here. docs/inspection.md says what each one counts.

// Pairs a counter's printed name with its member, so that code can loop over all counters.
template <class Counters>
struct CounterName {
  std::string_view name;
  std::uint64_t Counters::*member;
};

struct LinkCounters {
  std::uint64_t sent_pkts = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t rcvd_pkts = 0;
  std::uint64_t rcvd_bytes = 0;
  std::uint64_t send_err = 0;
  std::uint64_t malformed_pkts = 0;
  std::uint64_t icrc_err = 0;
  std::uint64_t injected_loss = 0;
  std::uint64_t injected_reorder = 0;
  std::uint64_t injected_dup = 0;
  std::uint64_t injected_corrupt = 0;
  std::uint64_t injected_delay = 0;
  std::uint64_t port_down_pkts = 0;

  static constexpr auto names() {
    return std::to_array<CounterName<LinkCounters>>({
        {"sent_pkts", &LinkCounters::sent_pkts},
        {"sent_bytes", &LinkCounters::sent_bytes},
        {"rcvd_pkts", &LinkCounters::rcvd_pkts},
        {"rcvd_bytes", &LinkCounters::rcvd_bytes},
        {"send_err", &LinkCounters::send_err},
        {"malformed_pkts", &LinkCounters::malformed_pkts},
        {"icrc_err", &LinkCounters::icrc_err},
        {"injected_loss", &LinkCounters::injected_loss},
        {"injected_reorder", &LinkCounters::injected_reorder},
        {"injected_dup", &LinkCounters::injected_dup},
        {"injected_corrupt", &LinkCounters::injected_corrupt},
        {"injected_delay", &LinkCounters::injected_delay},
        {"port_down_pkts", &LinkCounters::port_down_pkts},
    });
  }
};

struct TransportCounters {
  std::uint64_t stray_pkts = 0;
  std::uint64_t relayed_pkts = 0;
  std::uint64_t bad_pkey_pkts = 0;
  std::uint64_t bad_qkey_pkts = 0;
  std::uint64_t no_receive_pkts = 0;
  std::uint64_t refused_pkts = 0;
  std::uint64_t abandoned_pkts = 0;
  std::uint64_t duplicate_request = 0;
  std::uint64_t out_of_seq_request = 0;
  std::uint64_t send_rnr_err = 0;
  std::uint64_t rcvd_rnr_err = 0;
  std::uint64_t rcvd_seq_err = 0;
  std::uint64_t completer_retry_err = 0;
  std::uint64_t retry_exceeded_err = 0;
  std::uint64_t retry_rnr_exceeded_err = 0;
  std::uint64_t local_ack_timeout_err = 0;
  std::uint64_t probes_sent = 0;
  std::uint64_t retransmitted_pkts = 0;
  std::uint64_t sent_fatal_naks = 0;
  std::uint64_t rcvd_fatal_naks = 0;
  std::uint64_t recovered_pkts = 0;
  std::uint64_t replayed_requests = 0;
  std::uint64_t np_ecn_marked_roce_packets = 0;
  std::uint64_t np_cnp_sent = 0;
  std::uint64_t rp_cnp_handled = 0;
  std::uint64_t rdma_sends = 0;
  std::uint64_t rdma_recvs = 0;
  std::uint64_t link_downed = 0;

  static constexpr auto names() {
    return std::to_array<CounterName<TransportCounters>>({
        {"stray_pkts", &TransportCounters::stray_pkts},
        {"relayed_pkts", &TransportCounters::relayed_pkts},
        {"bad_pkey_pkts", &TransportCounters::bad_pkey_pkts},
        {"bad_qkey_pkts", &TransportCounters::bad_qkey_pkts},
        {"no_receive_pkts", &TransportCounters::no_receive_pkts},
        {"refused_pkts", &TransportCounters::refused_pkts},
        {"abandoned_pkts", &TransportCounters::abandoned_pkts},
        {"duplicate_request", &TransportCounters::duplicate_request},
        {"out_of_seq_request", &TransportCounters::out_of_seq_request},
        {"send_rnr_err", &TransportCounters::send_rnr_err},
        {"rcvd_rnr_err", &TransportCounters::rcvd_rnr_err},
        {"rcvd_seq_err", &TransportCounters::rcvd_seq_err},
        {"completer_retry_err", &TransportCounters::completer_retry_err},
        {"retry_exceeded_err", &TransportCounters::retry_exceeded_err},
        {"retry_rnr_exceeded_err", &TransportCounters::retry_rnr_exceeded_err},
        {"local_ack_timeout_err", &TransportCounters::local_ack_timeout_err},
        {"probes_sent", &TransportCounters::probes_sent},
        {"retransmitted_pkts", &TransportCounters::retransmitted_pkts},
        {"sent_fatal_naks", &TransportCounters::sent_fatal_naks},
        {"rcvd_fatal_naks", &TransportCounters::rcvd_fatal_naks},
        {"recovered_pkts", &TransportCounters::recovered_pkts},
        {"replayed_requests", &TransportCounters::replayed_requests},
        {"np_ecn_marked_roce_packets", &TransportCounters::np_ecn_marked_roce_packets},
        {"np_cnp_sent", &TransportCounters::np_cnp_sent},
        {"rp_cnp_handled", &TransportCounters::rp_cnp_handled},
        {"rdma_sends", &TransportCounters::rdma_sends},
        {"rdma_recvs", &TransportCounters::rdma_recvs},
        {"link_downed", &TransportCounters::link_downed},
    });
  }
};

// The packets and payload bytes that one QP has sent and received.
struct TrafficCounters {
  std::uint64_t sent_pkts = 0;
  std::uint64_t sent_payload_bytes = 0;
  std::uint64_t rcvd_pkts = 0;
  std::uint64_t rcvd_payload_bytes = 0;

  static constexpr auto names() {
    return std::to_array<CounterName<TrafficCounters>>({
        {"sent_pkts", &TrafficCounters::sent_pkts},
        {"sent_payload_bytes", &TrafficCounters::sent_payload_bytes},
        {"rcvd_pkts", &TrafficCounters::rcvd_pkts},
        {"rcvd_payload_bytes", &TrafficCounters::rcvd_payload_bytes},
    });
  }
};

struct QpCounters {
  TrafficCounters traffic;
  TransportCounters transport;
};

template <class Counters>
void add(Counters& sum, const Counters& part) {
  for (const auto& counter : Counters::names()) sum.*counter.member += part.*counter.member;
}

// The connection manager's messages, by their type. These are written under the CM's lock.
struct CmCounters {
  // In the order of wire::Mad::Body.
  static constexpr auto types = std::to_array<std::string_view>(
      {"req", "mra", "rej", "rep", "rtu", "dreq", "drep", "sidr_req", "sidr_rep"});
  using ByType = std::array<std::uint64_t, types.size()>;

  ByType tx_msgs{};
  ByType tx_retries{};
  ByType rx_msgs{};
  ByType rx_duplicates{};
};

// What a process or a whole fabric has counted, on all its links together.
struct DeviceCounters {
  DeviceCounters& operator+=(const DeviceCounters& other) { return combine(other, std::plus{}); }
  DeviceCounters& operator-=(const DeviceCounters& other) { return combine(other, std::minus{}); }

  LinkCounters link;
  TransportCounters transport;
  CmCounters cm;

 private:
  DeviceCounters& combine(const DeviceCounters& other, auto operation) {
    using Words = std::array<std::uint64_t, sizeof other / sizeof(std::uint64_t)>;
    auto words = std::bit_cast<Words>(*this);
    const auto others = std::bit_cast<Words>(other);
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = operation(words[i], others[i]);
    return *this = std::bit_cast<DeviceCounters>(words);
  }
};

}  // namespace verbena

#include "sysfs/counter_names.hpp"

namespace verbena::provider::sysfs {

NamedCounters hw_counters(const DeviceCounters& counters) {
  NamedCounters named;
  for (const auto& [name, member] : LinkCounters::names())
    named.push_back({name, counters.link.*member});
  for (const auto& [name, member] : TransportCounters::names())
    named.push_back({name, counters.transport.*member});
  named.push_back({"ack_deferred"});  // Our completer takes each ACK as it arrives.
  return named;
}

// Data is counted in words of four bytes.
NamedCounters port_counters(const DeviceCounters& counters) {
  const LinkCounters& link = counters.link;
  NamedCounters named{{"port_xmit_data", link.sent_bytes / 4},
                      {"port_rcv_data", link.rcvd_bytes / 4},
                      {"port_xmit_packets", link.sent_pkts},
                      {"port_rcv_packets", link.rcvd_pkts},
                      {"port_xmit_discards", link.send_err + counters.transport.abandoned_pkts},
                      {"port_rcv_errors", link.malformed_pkts + link.icrc_err},
                      {"port_rcv_constraint_errors", counters.transport.bad_pkey_pkts},
                      {"link_downed", counters.transport.link_downed}};
  // These count what only a cable or a switch can do.
  for (const char* name : {"VL15_dropped", "excessive_buffer_overrun_errors", "link_error_recovery",
                           "local_link_integrity_errors", "port_rcv_remote_physical_errors",
                           "port_rcv_switch_relay_errors", "port_xmit_constraint_errors",
                           "port_xmit_wait", "symbol_error"})
    named.push_back({name});
  return named;
}

NamedCounters cm_counters(const CmCounters::ByType& counters) {
  NamedCounters named{{"lap"}, {"apr"}};  // There are no alternate paths.
  for (std::size_t type = 0; type < counters.size(); ++type)
    named.push_back({CmCounters::types[type], counters[type]});
  return named;
}

}  // namespace verbena::provider::sysfs

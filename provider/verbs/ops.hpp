#pragma once

#include "abi/ops_table.hpp"
#include "check/checked_verb.hpp"

namespace verbena::provider {

template <auto verb>
void offer(abi::OpsTable& ops, const char* name) {
  check::Checked<verb>::name = name;
  ops.set(name, check::is_on ? check::Checked<verb>::call : verb);
}

// Each file of verbs checks its arguments, calls the engine, and adds itself to the table.
void add_device_ops(abi::OpsTable& ops);
void add_domain_ops(abi::OpsTable& ops);
void add_mr_ops(abi::OpsTable& ops);
void add_mw_ops(abi::OpsTable& ops);
void add_dm_ops(abi::OpsTable& ops);
void add_cq_ops(abi::OpsTable& ops);
void add_srq_ops(abi::OpsTable& ops);
void add_qp_ops(abi::OpsTable& ops);
void add_datagram_ops(abi::OpsTable& ops);

}  // namespace verbena::provider

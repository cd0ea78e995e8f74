#pragma once

#include "abi/ops_table.hpp"
#include "check/checked_verb.hpp"
#include "process/entry.hpp"
#include "verbs/fallible.hpp"

namespace verbena::provider {

// A verb is wrapped only as far as the settings need, so the data path pays for none of this.
template <auto verb>
void offer(abi::OpsTable& ops, const char* name) {
  using Checked = check::Checked<Fallible<verb>::call>;
  Checked::name = Fallible<verb>::name = name;
  if (check::is_on)
    ops.set(name, Entry<Checked::call>::call);
  else
    ops.set(name,
            Fallible<verb>::is_needed() ? Entry<Fallible<verb>::call>::call : Entry<verb>::call);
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

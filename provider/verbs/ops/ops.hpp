#pragma once

#include "abi/ops_table.hpp"
#include "check/checked_verb.hpp"
#include "process/entry.hpp"
#include "verbs/fallible.hpp"

namespace verbena::provider {

// Adds a verb to the ops table. Every verb is wrapped in Entry. Checked and Fallible are added only
// where they are needed, so without --check or --fault the data path pays for neither.
template <auto verb>
void add_verb(abi::OpsTable& ops, const char* name) {
  using Checked = check::Checked<Fallible<verb>::call>;
  Checked::name = Fallible<verb>::name = name;
  if (check::is_on)
    ops.set(name, Entry<Checked::call>::call);
  else
    ops.set(name,
            Fallible<verb>::is_needed() ? Entry<Fallible<verb>::call>::call : Entry<verb>::call);
}

// Each function adds the verbs of one file to the table. Those verbs check their arguments and then
// call the engine.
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

#pragma once

#include <memory>

#include "memory/pd.hpp"

namespace verbena {

// An XRC domain. An XRC receive QP may deliver messages to any SRQ in the same domain.
struct XrcDomain {
  unsigned lane = 0;  // The lane of the domain's receive QPs, which have no CQ to determine one.
};

// One open handle to an XRC domain, from ibv_open_xrcd. Each handle is closed separately, and
// closing it fails with EBUSY while objects that were created with it exist.
struct Xrcd {
  std::shared_ptr<const XrcDomain> domain;
  ContextId context;
};

}  // namespace verbena

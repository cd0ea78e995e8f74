#pragma once

#include <functional>
#include <memory>

#include "memory/pd.hpp"

namespace verbena {

// An XRC domain. An XRC receive QP may deliver messages to any SRQ in the same domain.
struct XrcDomain {
  static constexpr const char* is_not_shared =
      "processes that open one XRC file do not share its domain; give each process a receive QP of "
      "its own";

  unsigned lane = 0;  // The lane of the domain's receive QPs, which have no CQ to determine one.
  // Whether another process has opened the same file, and so may expect to share the domain.
  std::function<bool()> is_open_elsewhere = [] { return false; };
};

// One open handle to an XRC domain, from ibv_open_xrcd. Each handle is closed separately, and
// closing it fails with EBUSY while objects that were created with it exist.
struct Xrcd {
  std::shared_ptr<const XrcDomain> domain;
  ContextId context;
};

}  // namespace verbena

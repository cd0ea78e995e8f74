#pragma once

#include <memory>

namespace verbena {

// An XRC receive QP may deliver to the SRQs that share its domain.
struct XrcDomain {
  unsigned lane = 0;  // Its receive QPs have no CQ to take a lane from.
};

// One opening of a domain. Each is closed on its own, and is busy while objects made with it live.
struct Xrcd {
  std::shared_ptr<const XrcDomain> domain;
};

}  // namespace verbena

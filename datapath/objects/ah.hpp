#pragma once

#include <infiniband/verbs.h>

#include "memory/pd.hpp"
#include "wire/address.hpp"
#include "wire/headers.hpp"

namespace verbena {

// An address vector whose source and destination have been resolved against the port.
struct Destination {
  wire::Route route;
  bool is_local = false;  // The destination is on this host, so shared memory can reach it.
  wire::IbAddressing addressing;
};

// An address handle. Posting a send copies the destination, so the program may destroy the handle
// as soon as the post returns.
struct Ah {
  void for_each_dependency(auto visit) const { visit(pd); }

  Dependency<Pd> pd;
  Destination destination;
};

// The ibv_ah that the program holds, and that the `ah` field of a UD send request points to.
struct AhName : ibv_ah {
  Ref<Ah> object;
};

}  // namespace verbena

#pragma once

#include <infiniband/verbs.h>

#include "memory/pd.hpp"
#include "wire/address.hpp"

namespace verbena {

// An address vector, resolved against the port.
struct Destination {
  wire::Route route;
  bool is_local = false;  // It is on this host, so shared memory leads there.
};

// An address handle. A send copies the destination, so the handle may go once the post returns.
struct Ah {
  void for_each_dependency(auto visit) const { visit(pd); }

  Dependency<Pd> pd;
  Destination destination;
};

// What the `ah` of a send request points at.
struct AhName : ibv_ah {
  Ref<Ah> object;
};

}  // namespace verbena

#pragma once

#include <infiniband/verbs.h>

#include <string_view>
#include <vector>

namespace verbena::abi {

// Builds the provider's ops table for the loaded release of libibverbs. Verbs are set by
// libibverbs' names for them, and only `install` knows their positions, because releases insert
// entries in the middle of the table. A verb that is newer than the loaded release is left out.
// libibverbs fails any verb that is not set with EOPNOTSUPP.
class OpsTable {
 public:
  template <class Function>
  void set(std::string_view name, Function* function) {
    entries_.push_back({name, reinterpret_cast<void*>(function)});
  }

  void install(ibv_context* context) const;

 private:
  struct Entry {
    std::string_view name;
    void* function;
  };

  std::vector<Entry> entries_;
};

}  // namespace verbena::abi

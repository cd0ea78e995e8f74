#pragma once

#include <infiniband/verbs.h>

#include <string_view>
#include <vector>

namespace verbena::abi {

// A provider's verbs, by libibverbs' names for them. Releases add entries in the middle of their
// table, so only `install` knows positions. For a verb that is left out, libibverbs answers
// EOPNOTSUPP.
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

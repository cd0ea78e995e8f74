#include "abi/ops_table.hpp"

#include <algorithm>

#include "abi/driver.hpp"
#include "abi/library.hpp"
#include "base/error.hpp"

namespace verbena::abi {

void OpsTable::install(ibv_context* context) const {
  const Library& library = Library::get();
  const std::vector<std::string_view> slots = library.layout().slots();
  std::vector<void*> table(slots.size());
  for (const auto& [name, function] : entries_) {
    const auto position = std::ranges::find(slots, name);
    if (position != slots.end())
      table[position - slots.begin()] = function;
    else if (std::ranges::count(known_layouts.back().slots(), name) == 0)
      throw Error{ENOSYS, "no release of libibverbs has a verb named {}", name};
  }
  library.function<void(verbs_context*, const void*)>("verbs_set_ops")(start_of(context),
                                                                       table.data());
}

}  // namespace verbena::abi

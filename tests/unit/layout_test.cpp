#include "abi/layout.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "abi/library.hpp"

namespace verbena::test {
namespace {

using abi::Layout;

void real_set_ops(void* context, const void* table) {
  abi::Library::get().function<void(void*, const void*)>("verbs_set_ops")(context, table);
}

std::ptrdiff_t layouts_that_describe(Layout::SetOps set_ops) {
  return std::ranges::count_if(abi::known_layouts, [&](const Layout& layout) {
    return layout.private_abi == abi::Library::get().layout().private_abi &&
           layout.describes(set_ops);
  });
}

// Acts as a release that has added a slot before the one at `new_slot`.
std::size_t new_slot = 0;
void set_ops_with_new_slot(void* context, const void* table) {
  const auto* first = static_cast<void* const*>(table);
  std::vector<void*> known(first, first + abi::Library::get().layout().slots().size() + 1);
  known.erase(known.begin() + static_cast<std::ptrdiff_t>(new_slot));
  real_set_ops(context, known.data());
}

TEST(Layout, ExactlyOneDescribesTheLoadedLibrary) {
  EXPECT_EQ(layouts_that_describe(real_set_ops), 1);
}

TEST(Layout, ANewSlotAnywhereInTheOpsTableIsNoticed) {
  for (new_slot = 0; new_slot < abi::Library::get().layout().slots().size(); ++new_slot)
    EXPECT_EQ(layouts_that_describe(set_ops_with_new_slot), 0) << new_slot;
}

TEST(Layout, ANewMemberOfTheContextIsNoticed) {
  EXPECT_EQ(layouts_that_describe([](void* context, const void* table) {
              real_set_ops(static_cast<void**>(context) + 1, table);
            }),
            0);
}

}  // namespace
}  // namespace verbena::test

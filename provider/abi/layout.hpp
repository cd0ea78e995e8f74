#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

namespace verbena::abi {

// The private structs of libibverbs, as a range of rdma-core releases lays them out. They change
// without notice, and a wrong guess would crash the program, so we serve only the layouts here.
struct Layout {
  // The type of libibverbs' verbs_set_ops.
  using SetOps = void (*)(void* verbs_context, const void* table);

  // The names of the ops table's slots, in order.
  std::vector<std::string_view> slots() const;
  // Where the ibv_context lies in a verbs_context. New releases add members in front of it.
  std::size_t context_offset() const;
  // Whether the library that `set_ops` belongs to has this ops table and this verbs_context.
  bool describes(SetOps set_ops) const;

  unsigned first_release = 0;
  unsigned last_release = 0;
  unsigned private_abi = 0;  // The 34 in verbs_register_driver_34.
};

inline constexpr auto known_layouts = std::to_array<Layout>(
    {{39, 56, 34}, {57, 58, 57}, {59, 61, 59}, {62, 63, 59}, {64, 64, 64}, {65, 65, 65}});

}  // namespace verbena::abi

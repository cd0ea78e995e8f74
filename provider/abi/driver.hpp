#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>

// The private interface between libibverbs and its providers, in version 34. No distribution ships
// its header, so the few layouts that we need are declared here.

namespace verbena::abi {

struct SysfsDevice;  // libibverbs' record of a device that it found in sysfs.

struct MatchEntry {
  static constexpr std::uint8_t by_modalias = 2;

  void* driver_data = nullptr;
  const char* modalias = nullptr;
  std::uint16_t vendor = 0;
  std::uint16_t device = 0;
  std::uint8_t kind = 0;  // Zero ends a table.
};

struct Driver;

struct Device : ibv_device {
  const Driver* driver;
  int references;
  std::array<void*, 2> list_entry;
  SysfsDevice* sysfs;
  std::uint64_t core_support;
};

struct Driver {
  const char* name;
  std::uint32_t min_kernel_abi;
  std::uint32_t max_kernel_abi;
  const MatchEntry* match_table;
  const Driver** static_providers;
  bool (*match_device)(SysfsDevice* sysfs);
  verbs_context* (*alloc_context)(ibv_device* device, int command_fd, void* private_data);
  verbs_context* (*import_context)(ibv_device* device, int command_fd);
  Device* (*alloc_device)(SysfsDevice* sysfs);
  void (*uninit_device)(Device* device);
};

// libibverbs reads past the end of the public structs.

struct Mr : ibv_mr {
  int type;  // Zero for an ordinary MR.
  int access;
};
static_assert(sizeof(Mr) == sizeof(ibv_mr) + 8);

struct Dm : ibv_dm {
  std::uint32_t handle;
};

struct Xrcd : ibv_xrcd {
  std::uint32_t private_mask;
  std::uint32_t handle;
};

struct Srq : ibv_srq {
  ibv_srq_type type;
  void* xrcd;
  void* cq;
  std::uint32_t number;
};

struct Qp : ibv_qp_ex {
  static constexpr std::uint32_t is_extended = 1U << 1;

  std::uint32_t private_mask;
  void* xrcd;
};
static_assert(sizeof(Qp) == sizeof(ibv_qp_ex) + 16);

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): libibverbs' names.
extern "C" {
void verbs_register_driver_34(const Driver* driver);
// Returns zeroed memory from calloc, with a verbs_context set up at `context_offset`.
void* _verbs_init_and_alloc_context(ibv_device* device, int command_fd, std::size_t size,
                                    verbs_context* context_offset, std::uint32_t driver_id);
void verbs_set_ops(verbs_context* context, const void* ops);
// Closes the context's two descriptors, and does not free it.
void verbs_uninit_context(verbs_context* context);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace verbena::abi

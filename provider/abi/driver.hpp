#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>

// The private interface between libibverbs and its providers. No distribution ships its header, so
// the few layouts that we need are declared here.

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

// Its private part follows the public struct, whose size depends on the release.
struct Qp : ibv_qp_ex {
  // Has libibverbs take it for an ibv_qp_ex. Builders that we do not know become `refuse`.
  void make_extended(void (*refuse)(ibv_qp_ex*));

  std::array<void*, 3> room;
};

// Throws an Error if the release is unknown.
void register_driver(const Driver& driver);

// What a provider makes for ibv_open_device: a verbs_context, and `extra` zeroed bytes behind it.
// It takes over `command_fd`. Null if there is no memory.
ibv_context* allocate_context(ibv_device* device, int command_fd, std::size_t extra);
// The struct grows at its front, so this is where the loaded release takes it to start.
verbs_context* start_of(ibv_context* context);
// Closes its two descriptors too.
void free_context(ibv_context* context);

}  // namespace verbena::abi

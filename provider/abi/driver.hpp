#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>

// The private interface between libibverbs and its providers. No distribution ships its header, so
// the few layouts that we need are declared here.

namespace verbena::abi {

struct SysfsDevice;  // libibverbs' record of a device that it found in sysfs.

// A row of the table by which libibverbs matches devices to a provider.
struct MatchEntry {  // NOLINT(*-member-init): a union has only one initialiser.
  static constexpr std::uint8_t by_modalias = 2;
  static constexpr std::uint8_t by_driver_id = 3;

  void* driver_data = nullptr;
  union {
    const char* modalias = nullptr;
    std::uint64_t driver_id;
  };
  std::uint16_t vendor = 0;
  std::uint16_t device = 0;
  std::uint8_t kind = 0;  // A kind of zero marks the end of the table.
};

struct Driver;

// libibverbs' `verbs_device`.
struct Device : ibv_device {
  const Driver* driver;
  int references;
  std::array<void*, 2> list_entry;
  SysfsDevice* sysfs;
  std::uint64_t core_support;
};

// libibverbs' `verbs_device_ops`, which a provider registers when it is loaded.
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

// libibverbs reads private fields that follow the public ibv_* structs. The structs below add those
// fields.

struct Mr : ibv_mr {
  enum class Type : int { ordinary = 0, null = 1 };

  Type type;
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

// The private fields of a QP follow ibv_qp_ex, whose size depends on the release. `room` reserves
// space for them, and `make_extended` works out the offsets at run time.
struct Qp : ibv_qp_ex {
  static constexpr std::size_t private_size = 2 * sizeof(void*);
  static constexpr std::uint32_t is_extended = 1U << 1;  // A flag in the first private field.

  // The type of wr_flush, which the headers of release 44 lack.
  using Flush = void (*)(ibv_qp_ex*, std::uint32_t rkey, std::uint64_t address, std::size_t length,
                         std::uint8_t placement, std::uint8_t level);

  // False before release 44, whose private fields lie where wr_atomic_write is now.
  static bool has_atomic_write();
  static bool has_flush();
  // Marks the QP as extended, so that ibv_qp_to_qp_ex accepts it. If the loaded release has
  // wr_flush, that is set to `flush`, and any wr_* function after it is set to `refuse`.
  void make_extended(Flush flush, void (*refuse)(ibv_qp_ex*));

  std::array<void*, 6> room;
};

// Registers the provider with libibverbs. Throws an Error if its layout is unknown.
void register_driver(const Driver& driver);

// Allocates the context for ibv_open_device: a verbs_context, followed by `extra` zeroed bytes.
// Takes ownership of `command_fd`. Returns null if there is no memory.
ibv_context* allocate_context(ibv_device* device, int command_fd, std::size_t extra);
// Returns the start of the verbs_context that contains `context`. New releases add members at the
// front of that struct, so the offset depends on the loaded release and not on our headers.
verbs_context* start_of(ibv_context* context);
// Frees the context, and closes its command and async event file descriptors.
void free_context(ibv_context* context);

}  // namespace verbena::abi

#pragma once

#include <atomic>
#include <cstdint>

#include "memory/memory_pools.hpp"
#include "objects/ah.hpp"
#include "objects/cq.hpp"
#include "objects/qp.hpp"
#include "objects/srq.hpp"
#include "objects/xrcd.hpp"

namespace verbena {

// The pools of all of a device's objects. Each pool is declared after the pools that it depends on,
// so that it is destroyed before them.
struct Objects : MemoryPools {
  explicit Objects(const Limits& device_limits, std::optional<std::uint32_t> seed = {},
                   AddressSpace* program_memory = nullptr)
      : MemoryPools{device_limits, seed, program_memory},
        srq_numbers{seed ? SrqNumbers{~*seed} : SrqNumbers{}} {}

  SrqNumbers srq_numbers;
  // --check sets this to learn of changed send buffers. It is called under a lane's lock.
  std::atomic<void (*)(wire::Qpn, std::uint64_t wr_id)> on_changed_buffer{nullptr};

  Pool<ContextId> contexts{highest_limits.max_pd};
  Pool<Xrcd> xrcds{highest_limits.max_pd};
  Pool<Ah> ahs{limits.max_ah};
  Pool<Cq> cqs{limits.max_cq};
  Pool<Srq> srqs{limits.max_srq};
  Pool<Qp> qps{limits.max_qp};
};

}  // namespace verbena

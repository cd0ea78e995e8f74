#pragma once

#include <cstdint>
#include <optional>

#include "base/limits.hpp"
#include "memory/dm.hpp"
#include "memory/mr.hpp"
#include "memory/mw.hpp"
#include "memory/pd.hpp"

namespace verbena {

// The pools of the objects that grant access to memory. Each pool is declared after the pools that
// it depends on, so that it is destroyed before them.
struct MemoryPools {
  // Only tests give a seed, which makes the keys the same in every run.
  MemoryPools(const Limits& device_limits, std::optional<std::uint32_t> seed,
              AddressSpace* program_memory)
      : limits{device_limits},
        address_space{program_memory},
        keys{seed ? MemoryKeys{*seed} : MemoryKeys{}} {}

  const Limits limits;
  AddressSpace* const address_space;  // Null if memory is never unmapped, as in the lab.
  Dm::Budget dm_budget{limits.max_dm_size};
  // --check sets this to learn of R_Keys that are refused. It is called under a lane's lock.
  Sync::Atomic<void (*)(wire::Key)> on_refused_rkey{nullptr};
  MemoryKeys keys;

  Pool<Td> tds{highest_limits.max_pd};
  Pool<Pd> pds{limits.max_pd};
  Pool<Dm> dms{limits.max_dm_size};
  Pool<Mr> mrs{limits.max_mr};
  Pool<Mw> mws{limits.max_mw};
};

}  // namespace verbena

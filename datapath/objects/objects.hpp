#pragma once

#include <cstdint>

#include "objects/ah.hpp"
#include "objects/cq.hpp"
#include "objects/dm.hpp"
#include "objects/limits.hpp"
#include "objects/mr.hpp"
#include "objects/mw.hpp"
#include "objects/pd.hpp"
#include "objects/qp.hpp"
#include "objects/srq.hpp"
#include "objects/xrcd.hpp"

namespace verbena {

// All of a device's objects. Each pool comes after those that it depends on, and so goes first.
struct Objects {
  // Only tests give a seed, which makes the keys the same in every run.
  explicit Objects(const Limits& device_limits, std::optional<std::uint32_t> seed = {},
                   AddressSpace* program_memory = nullptr)
      : limits{device_limits},
        address_space{program_memory},
        keys{seed ? MemoryKeys{*seed} : MemoryKeys{}},
        srq_numbers{seed ? SrqNumbers{~*seed} : SrqNumbers{}} {}

  const Limits limits;
  AddressSpace* const address_space;  // Null where no program can unmap memory, as in the lab.
  Dm::Budget dm_budget{limits.max_dm_size};
  Sync::Atomic<void (*)(wire::Key)> on_refused_rkey{nullptr};  // Called under a lane's lock.
  MemoryKeys keys;
  SrqNumbers srq_numbers;

  Pool<Td> tds{highest_limits.max_pd};
  Pool<Pd> pds{limits.max_pd};
  Pool<Xrcd> xrcds{highest_limits.max_pd};
  Pool<Ah> ahs{limits.max_ah};
  Pool<Dm> dms{limits.max_dm_size};
  Pool<Mr> mrs{limits.max_mr};
  Pool<Mw> mws{limits.max_mw};
  Pool<Cq> cqs{limits.max_cq};
  Pool<Srq> srqs{limits.max_srq};
  Pool<Qp> qps{limits.max_qp};
};

}  // namespace verbena

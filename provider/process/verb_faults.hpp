#pragma once

#include <atomic>
#include <vector>

#include "config/fault_option.hpp"

namespace verbena::provider {

// Counts one process's calls of the verbs that --fault names.
class VerbFaults {
 public:
  static inline std::atomic<bool> are_on{false};

  explicit VerbFaults(const std::vector<VerbFault>& faults)
      : faults_{faults}, calls_(faults.size()) {
    are_on = !faults.empty();
  }

  // Counts a call. Returns the error with which it is to fail, or 0.
  int judge(std::string_view verb, int usual_error);

 private:
  const std::vector<VerbFault>& faults_;
  std::vector<std::atomic<std::uint64_t>> calls_;
};

}  // namespace verbena::provider

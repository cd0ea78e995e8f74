#pragma once

#include <atomic>
#include <vector>

#include "config/fault_option.hpp"

namespace verbena::provider {

// Decides which of this process's verb calls --fault makes fail.
class VerbFaults {
 public:
  static inline std::atomic<bool> are_on{false};

  explicit VerbFaults(const std::vector<VerbFault>& faults)
      : faults_{faults}, calls_(faults.size()) {
    are_on = !faults.empty();
  }

  // Counts a call of `verb`. Returns the errno with which the call must fail, or 0. `usual_error`
  // is used if --fault gives no errno.
  int judge(std::string_view verb, int usual_error);

 private:
  const std::vector<VerbFault>& faults_;
  std::vector<std::atomic<std::uint64_t>> calls_;
};

}  // namespace verbena::provider

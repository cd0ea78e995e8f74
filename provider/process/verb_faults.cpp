#include "process/verb_faults.hpp"

#include <fmt/format.h>

#include "config/errno_names.hpp"
#include "os/log.hpp"

namespace verbena::provider {

int VerbFaults::judge(std::string_view verb, int usual_error) {
  if (verb.ends_with("_ex")) verb.remove_suffix(3);
  int error = 0;
  for (std::size_t i = 0; i < faults_.size(); ++i) {
    const VerbFault& fault = faults_[i];
    if (fault.verb != verb) continue;
    const std::uint64_t call = ++calls_[i];
    if (fault.nth && fault.nth != call) continue;
    error = fault.error.value_or(usual_error);
    if (fault.nth || call == 1)
      os::log(fmt::format("--fault: {} of {} fails with {}",
                          fault.nth ? fmt::format("call {}", call) : "every call", verb,
                          errno_name(error)));
  }
  return error;
}

}  // namespace verbena::provider

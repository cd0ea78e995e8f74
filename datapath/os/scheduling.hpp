#pragma once

#include <sched.h>
#include <sys/types.h>

#include <optional>

#include "base/time.hpp"

namespace verbena::os {

// For a thread of ours, which has inherited its creator's affinity. It moves to `cores`, and asks
// for short time slices, so that it runs soon after it is woken.
void become_service_thread(const cpu_set_t& cores, Duration time_slice);

// If the calling thread is real-time, gives `thread` the next higher priority, where the process
// may do that.
void raise_above_this_thread(pid_t thread);

// The kernel's totals for the calling thread.
struct ProcessorTimes {
  Duration running{};
  Duration runnable{};  // Ready to run, and waiting for a processor.
};
// Empty if /proc does not say.
std::optional<ProcessorTimes> processor_times();

}  // namespace verbena::os

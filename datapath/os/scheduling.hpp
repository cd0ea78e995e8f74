#pragma once

#include <sched.h>
#include <sys/types.h>

#include <optional>

#include "base/time.hpp"

namespace verbena::os {

pid_t thread_id();

// Whether a signal or a debugger has stopped the process. A tracer such as strace stops it briefly
// at each system call, so a caller must ask several times.
bool is_stopped(pid_t pid);

// Called by one of our own threads, which has inherited its creator's CPU affinity. Moves the
// thread to `cores` and asks for short time slices, so that it runs soon after it is woken.
void become_service_thread(const cpu_set_t& cores, Duration time_slice);

// If the calling thread has a real-time policy, raises the priority of `thread` to one above the
// caller's, provided that the process has permission to do so.
void raise_above_this_thread(pid_t thread);

// The scheduler's accumulated times for the calling thread.
struct ProcessorTimes {
  Duration running{};
  Duration runnable{};  // Ready to run, and waiting for a processor.
};
// Returns nothing if /proc/thread-self/schedstat cannot be read.
std::optional<ProcessorTimes> processor_times();

}  // namespace verbena::os

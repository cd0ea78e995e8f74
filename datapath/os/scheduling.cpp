#include "os/scheduling.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>

#include "os/fd.hpp"
#include "os/uncancellable.hpp"

namespace verbena::os {
namespace {

// The kernel's struct sched_attr, which glibc declares only from 2.41 on.
struct SchedulingAttributes {
  std::uint32_t size = sizeof(SchedulingAttributes);
  std::uint32_t policy = 0;
  std::uint64_t flags = 0;
  std::int32_t nice = 0;
  std::uint32_t priority = 0;
  std::uint64_t runtime = 0;  // From Linux 6.12 on, an ordinary thread's time slice.
  std::uint64_t deadline = 0;
  std::uint64_t period = 0;
};

int policy_of(pid_t thread) { return sched_getscheduler(thread) & ~SCHED_RESET_ON_FORK; }
bool is_real_time(int policy) { return policy == SCHED_FIFO || policy == SCHED_RR; }

}  // namespace

// glibc has gettid only from 2.30 on.
pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

// Errors are ignored: the thread still works if the kernel refuses the affinity or the time slice.
void become_service_thread(const cpu_set_t& cores, Duration time_slice) {
  sched_setaffinity(0, sizeof cores, &cores);
  const int policy = policy_of(0);
  if (is_real_time(policy)) return;
  const SchedulingAttributes attributes{.policy = static_cast<std::uint32_t>(policy),
                                        .nice = getpriority(PRIO_PROCESS, 0),
                                        .runtime = static_cast<std::uint64_t>(time_slice.count())};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void raise_above_this_thread(pid_t thread) {
  if (!is_real_time(policy_of(0))) return;
  sched_param ours{};
  sched_param theirs{};
  sched_getparam(0, &ours);
  sched_getparam(thread, &theirs);
  if (theirs.sched_priority > ours.sched_priority) return;
  ++ours.sched_priority;
  sched_setscheduler(thread, SCHED_FIFO, &ours);
}

bool is_stopped(pid_t pid) {
  std::string status;
  std::getline(std::ifstream{"/proc/" + std::to_string(pid) + "/stat"}, status, '\0');
  const std::size_t end_of_name = status.rfind(") ");
  return end_of_name != std::string::npos && std::tolower(status[end_of_name + 2]) == 't';
}

std::optional<ProcessorTimes> processor_times() {
  const Uncancellable uncancellable;
  std::array<char, 80> text{};
  const Fd file = Fd::low(open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC));
  if (read(file.get(), text.data(), text.size() - 1) <= 0) return std::nullopt;
  char* rest = nullptr;
  const Duration running{std::strtoll(text.data(), &rest, 10)};
  return ProcessorTimes{running, Duration{std::strtoll(rest, nullptr, 10)}};
}

}  // namespace verbena::os

#pragma once

#include <sched.h>

#include "progress/platform.hpp"

namespace verbena {

class LinuxPlatform final : public Platform {
 public:
  // `cores` are those that the process started with, on which the progress thread may run.
  explicit LinuxPlatform(const cpu_set_t& cores);

  // For a thread that has read a completion event, with or without waiting for it.
  static void on_event_read();

  Time now() override { return os::now(); }
  ThreadState& this_thread() override;
  bool is_contended(Time now) override;
  void yield() override { sched_yield(); }

  void set_alarm(Time time) override;
  void wait_or_alarm(os::WaitSet& waits) override;
  void wait(std::span<pollfd> fds, Time deadline) override { os::wait_for_any(fds, deadline); }
  void wait(const shm::FutexDoorbell& doorbell, std::uint32_t seen, Time deadline) override {
    doorbell.wait(seen, deadline);
  }

  void place_progress_thread() override;
  void raise_progress_thread() override;

 private:
  const cpu_set_t cores_;
  const os::Fd alarm_;
  pid_t progress_thread_ = 0;
};

}  // namespace verbena

#pragma once

#include <atomic>

#include "os/fd.hpp"

namespace verbena::provider {

// Ends the process when the program's last thread has exited.
//
// After the main thread has called pthread_exit, a process lives until its last thread ends, and
// our own threads must not keep it alive. There is no notification when another thread ends, so an
// extra thread polls /proc/self/stat.
class LastThreadWatch {
 public:
  // Opens /proc/self/stat, so it must be constructed before a chroot can hide /proc.
  LastThreadWatch();

  // Starts polling. Call it when the main thread exits. Further calls do nothing.
  void start();

 private:
  bool has_program_ended() const;

  const os::Fd stat_;
  std::atomic<bool> is_started_{false};
};

}  // namespace verbena::provider

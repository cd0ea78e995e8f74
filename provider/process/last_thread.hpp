#pragma once

#include <atomic>

#include "os/fd.hpp"

namespace verbena::provider {

// Once the main thread has called pthread_exit, a process ends with its last thread. Ours must not
// count. Nothing tells of another thread's end, so one more thread looks from time to time.
class LastThreadWatch {
 public:
  // It must be made before a chroot can hide /proc.
  LastThreadWatch();

  // For when the main thread is ending. Any later call does nothing.
  void start();

 private:
  bool has_program_ended() const;

  const os::Fd stat_;
  std::atomic<bool> is_started_{false};
};

}  // namespace verbena::provider

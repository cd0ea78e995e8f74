#pragma once

#include <pthread.h>

namespace verbena::os {

// While it lives, pthread_cancel waits. The shim uses it too, so it may need nothing but libc.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  Uncancellable(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

}  // namespace verbena::os

#pragma once

#include <pthread.h>

namespace verbena::os {

// Defers pthread cancellation of the calling thread for the lifetime of this object. The shim uses
// this class too, so it must depend on nothing but libc.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  Uncancellable(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

}  // namespace verbena::os

#pragma once

#include <cstdint>

#include "base/time.hpp"

namespace verbena::os {

// One thread's polling for an answer. An adapter would bring that however hard the program spins,
// but our peer needs a processor for it. So while there are too few of those, a thread that has
// waited a while takes short naps. With a processor to itself it never does.
//
// sched_yield would not do: it gives a whole time slice to any process that happens to be busy.
class Spin {
 public:
  static Spin& of_this_thread() {
    [[gnu::tls_model("initial-exec")]] static thread_local Spin spin;  // So it is never allocated.
    return spin;
  }

  // The wait is over.
  void stop() {
    if (since_ != never) last_wait_ = last_poll_ - since_;
    since_ = never;
  }

  // For each poll that has found the answer still missing. True if it has napped.
  bool go_on(Time now);

 private:
  bool is_crowded(Time now);

  Time since_ = never;
  Time last_poll_{};
  Duration last_wait_{};
  Time next_look_{};
  Time crowded_until_{};
  std::uint64_t running_ = 0;  // Both in nanoseconds, as of the last look.
  std::uint64_t kept_waiting_ = 0;
};

}  // namespace verbena::os

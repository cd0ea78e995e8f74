#include "os/thread.hpp"

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <utility>

#include "base/error.hpp"

namespace verbena::os {
namespace {

class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

Sync::Thread start_thread(const char* name, std::function<void()> body) {
  // The thread inherits the mask, so there is no moment at which it could take a signal.
  const SignalsBlocked blocked;
  try {
    return Sync::Thread{[name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      LightMutex::stand_aside();
      body();
    }};
  } catch (const std::system_error& error) {
    throw Error{error.code().value(), "cannot start a thread: {}", error.what()};
  }
}

void move_this_thread_to(unsigned core) {
  cpu_set_t cores{};
  CPU_SET(core, &cores);
  if (pthread_setaffinity_np(pthread_self(), sizeof cores, &cores) != 0)
    throw Error{EINVAL, "core {} does not exist, or this process may not use it", core};
}

}  // namespace verbena::os

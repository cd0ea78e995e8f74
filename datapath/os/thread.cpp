#include "os/thread.hpp"

#include <pthread.h>

#include <csignal>
#include <utility>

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

std::thread start_thread(const char* name, std::function<void()> body) {
  // The thread inherits the mask, so there is no moment at which it could take a signal.
  const SignalsBlocked blocked;
  return std::thread{[name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  }};
}

}  // namespace verbena::os

#include "os/thread.hpp"

#include <pthread.h>

#include <exception>
#include <system_error>
#include <utility>

#include "base/error.hpp"
#include "os/call_scope.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): LeakSanitizer's name.
extern "C" [[gnu::weak, gnu::visibility("default")]] void __lsan_ignore_object(const void* block);

namespace verbena::os {

Sync::Thread start_thread(const char* name, std::function<void()> body) {
  // The new thread inherits this signal mask, so it cannot receive a signal even while it starts.
  const SignalsBlocked blocked;
  try {
    return Sync::Thread{[name, body = std::move(body)] {
      // Only this thread points to its closure, so a forked child would report that as a leak.
      if (__lsan_ignore_object) __lsan_ignore_object(&name);
      pthread_setname_np(pthread_self(), name);
      LinuxFutex::decline_bias();
      const CallScope scope;
      ++own_threads;
      body();
      --own_threads;
    }};
  } catch (const std::system_error& error) {
    throw Error{error.code().value(), "cannot start a thread: {}", error.what()};
  }
}

void on_own_stack(const char* name, const std::function<void()>& body) {
  std::exception_ptr failure;
  start_thread(name, [&] {
    try {
      body();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  }).join();
  if (failure) std::rethrow_exception(failure);
}

void move_this_thread_to(unsigned core) {
  cpu_set_t cores{};
  CPU_SET(core, &cores);
  if (pthread_setaffinity_np(pthread_self(), sizeof cores, &cores) != 0)
    throw Error{EINVAL, "core {} does not exist, or this process may not use it", core};
}

}  // namespace verbena::os

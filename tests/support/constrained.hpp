#pragma once

#include <pthread.h>

#include <algorithm>
#include <climits>
#include <functional>
#include <stdexcept>

#include "support/verbs.hpp"

namespace verbena::test {

// Runs `step` on a thread with a 16 KiB stack. If `is_cancelled`, the thread has a cancellation
// pending, and this throws if `step` reaches a cancellation point.
inline void run_constrained(std::function<void()> step, bool is_cancelled = true) {
  struct Work {
    std::function<void()> step;
    bool is_cancelled;
  } work{std::move(step), is_cancelled};
  const auto body = [](void* argument) -> void* {
    const Work& given = *static_cast<Work*>(argument);
    if (given.is_cancelled) pthread_cancel(pthread_self());
    given.step();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    return nullptr;
  };
  pthread_attr_t attributes{};
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::max<std::size_t>(16 << 10, PTHREAD_STACK_MIN));
  pthread_t thread{};
  check(pthread_create(&thread, &attributes, body, &work), "pthread_create");
  void* result = nullptr;
  pthread_join(thread, &result);
  if (result == PTHREAD_CANCELED) throw std::logic_error{"a verb is a cancellation point"};
}

}  // namespace verbena::test

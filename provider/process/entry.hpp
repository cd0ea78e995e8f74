#pragma once

#include <atomic>
#include <cerrno>

#include "os/call_scope.hpp"
#include "os/uncancellable.hpp"
#include "process/verb_shape.hpp"

// What every verb does first, so that signal handlers and cancellation cannot harm it.

namespace verbena::provider {

// Holding cancellation off costs as much as posting a request. On shared memory, the few system
// calls that posting and polling can make do so themselves.
inline constinit std::atomic<bool> data_path_has_cancellation_points{false};

template <class Body>
[[gnu::noinline]] auto uncancellably(Body body) {
  const os::Uncancellable uncancellable;
  return body();
}

// For posting and polling.
template <class Body>
[[gnu::always_inline]] inline auto on_data_path(Body body) {
  const os::CallScope scope;
  if (data_path_has_cancellation_points.load(std::memory_order_relaxed)) return uncancellably(body);
  return body();
}

template <auto verb>
struct Entry;

template <class Result, class First, class... Rest, Result (*verb)(First, Rest...)>
struct Entry<verb> {
  using Shape = VerbShape<Result, First, Rest...>;

  static Result call(First first, Rest... rest) {
    // A signal handler has interrupted another verb. If it cleans up, the process is about to end,
    // and the object can wait for that.
    if (os::CallScope::is_open()) [[unlikely]]
      return Shape::destroys ? Result{} : Shape::refuse(EDEADLK, rest...);
    const auto body = [=] { return verb(first, rest...); };
    if constexpr (Shape::is_on_data_path) return on_data_path(body);
    const os::CallScope scope;
    const os::Uncancellable uncancellable;
    return body();
  }
};

}  // namespace verbena::provider

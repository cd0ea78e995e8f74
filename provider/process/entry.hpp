#pragma once

#include <atomic>
#include <cerrno>

#include "os/call_scope.hpp"
#include "os/uncancellable.hpp"
#include "process/process.hpp"
#include "process/verb_shape.hpp"

// The entry code of every verb, which protects it from signal handlers and thread cancellation.

namespace verbena::provider {

// Whether posting and polling must disable thread cancellation. Disabling it costs as much as
// posting a request, so only the checker needs it. Otherwise, the few system calls
// that posting and polling can make disable cancellation themselves.
inline constinit std::atomic<bool> data_path_has_cancellation_points{false};

template <class Body>
[[gnu::noinline]] auto uncancellably(Body body) {
  const os::Uncancellable uncancellable;
  return body();
}

// Runs a verb that posts or polls, and disables cancellation only if that is needed.
template <class Body>
[[gnu::always_inline]] inline auto on_data_path(Body body) {
  const os::CallScope scope;
  if (data_path_has_cancellation_points.load(std::memory_order_relaxed)) return uncancellably(body);
  return body();
}

// Wraps a verb in the entry code.
template <auto verb>
struct Entry;

template <class Result, class First, class... Rest, Result (*verb)(First, Rest...)>
struct Entry<verb> {
  using Shape = VerbShape<Result, First, Rest...>;

  static Result call(First first, Rest... rest) {
    // A signal handler has interrupted another verb, which may hold locks, so this verb cannot run.
    // A destroy verb reports success and leaves the object: a handler that cleans up is about to
    // end the process, which frees the object anyway.
    if (os::CallScope::is_open()) [[unlikely]] {
      if (!Shape::destroys) return Shape::refuse(EDEADLK, rest...);
      Process::on_skipped_destroy();
      return Result{};
    }
    const auto body = [=] { return verb(first, rest...); };
    if constexpr (Shape::is_on_data_path) return on_data_path(body);
    const os::CallScope scope;
    const os::Uncancellable uncancellable;
    return body();
  }
};

}  // namespace verbena::provider

#pragma once

#include "process/verb_shape.hpp"
#include "verbs/context.hpp"

namespace verbena::provider {

// Wraps a verb to make it fail on demand: when --fault says so, or, for a create verb, after the
// device has had a fatal error.
template <auto verb>
struct Fallible;

template <class Result, class First, class... Rest, Result (*verb)(First, Rest...)>
struct Fallible<verb> {
  using Shape = VerbShape<Result, First, Rest...>;
  static inline std::atomic<const char*> name{""};

  static bool is_needed() { return Shape::creates || VerbFaults::are_on; }

  static Result call(First first, Rest... rest) {
    const int error = or_errno(
        [&] {
          fail_if_asked(name.load(), Shape::creates || Shape::posts ? ENOMEM : EIO);
          if constexpr (Shape::creates && std::is_same_v<First, ibv_context*>)
            Context::of(first).require_working_device();
          else if constexpr (Shape::creates)
            Context::of(first->context).require_working_device();
        },
        name.load());
    return error != 0 ? Shape::refuse(error, rest...) : verb(first, rest...);
  }
};

}  // namespace verbena::provider

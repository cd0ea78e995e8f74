#pragma once

#include "trace/trace.hpp"

namespace verbena {

// Follows one pass through a task's states. Each state is a function that returns the next.
//
// No state leads back to an earlier one. So a task's driver needs no loop: it lists its states in
// order, and runs each one that the pass has reached. The compiler turns that list into direct
// jumps.
template <class State>
class StateMachine {
 public:
  // With a `trace`, the caller has begun a line there, and this ends it.
  StateMachine(State first, Trace* trace) : next_{first}, trace_{trace} {}
  StateMachine(const StateMachine&) = delete;
  ~StateMachine() {
    if (trace_) [[unlikely]]
      trace_->end();
  }

  // True if the pass has reached `state`. The driver must then run it, and pass its result to `go`.
  bool enters(State state) {
    if (next_ != state) return false;
    if (trace_) [[unlikely]]
      trace_->add_state(name_of(state));
    return true;
  }
  void go(State next) { next_ = next; }

 private:
  State next_;
  Trace* const trace_;
};

}  // namespace verbena

#pragma once

#include <deque>
#include <optional>

#include "os/fd.hpp"

namespace verbena::os {

// A queue with a descriptor that is readable exactly while something waits in it. Unlike a pipe, it
// lets the writer take things back. It has no lock.
template <class T>
class ReadyQueue {
 public:
  Fd share_descriptor() const { return ready_.duplicate(); }
  const T* front() const { return waiting_.empty() ? nullptr : &waiting_.front(); }

  void push(T value) {
    waiting_.push_back(std::move(value));
    ready_.set();
  }

  // It must be called after reading the descriptor, which it leaves readable if more are waiting.
  std::optional<T> take() {
    if (waiting_.empty()) return std::nullopt;
    std::optional<T> value{std::move(waiting_.front())};
    waiting_.pop_front();
    ready_.show(!waiting_.empty());
    return value;
  }

  std::deque<T> take_back(auto is_meant) {
    std::deque<T> taken;
    for (auto value = waiting_.begin(); value != waiting_.end();) {
      if (is_meant(*value)) {
        taken.push_back(std::move(*value));
        value = waiting_.erase(value);
      } else {
        ++value;
      }
    }
    if (!taken.empty()) ready_.show(!waiting_.empty());
    return taken;
  }

  // The same for a destroy, which must not fail for lack of memory.
  void discard(auto is_meant) {
    if (std::erase_if(waiting_, is_meant) != 0) ready_.show(!waiting_.empty());
  }

 private:
  EventFd ready_;
  std::deque<T> waiting_;
};

}  // namespace verbena::os

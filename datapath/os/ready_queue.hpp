#pragma once

#include <deque>
#include <optional>

#include "os/fd.hpp"

namespace verbena::os {

// A queue with a file descriptor that is readable exactly while the queue is not empty. Unlike a
// pipe, it lets the writer remove entries that have not been read. It has no lock of its own.
template <class T>
class ReadyQueue {
 public:
  Fd share_descriptor() const { return ready_.duplicate(); }
  const T* front() const { return waiting_.empty() ? nullptr : &waiting_.front(); }

  void push(T value) {
    waiting_.push_back(std::move(value));
    ready_.set();
  }

  // Removes the oldest entry. Reading the descriptor resets it, so a caller that has read it must
  // then call this, which makes it readable again if more entries are waiting.
  std::optional<T> take() {
    if (waiting_.empty()) return std::nullopt;
    std::optional<T> value{std::move(waiting_.front())};
    waiting_.pop_front();
    ready_.set_readable(!waiting_.empty());
    return value;
  }

  // Removes and returns the entries for which `is_meant(entry)` is true.
  std::deque<T> withdraw(auto is_meant) {
    std::deque<T> taken;
    for (auto value = waiting_.begin(); value != waiting_.end();) {
      if (is_meant(*value)) {
        taken.push_back(std::move(*value));
        value = waiting_.erase(value);
      } else {
        ++value;
      }
    }
    if (!taken.empty()) ready_.set_readable(!waiting_.empty());
    return taken;
  }

  // Like `withdraw`, but drops the entries and so allocates nothing. It is for destroy verbs,
  // which must not fail for lack of memory.
  void discard(auto is_meant) {
    if (std::erase_if(waiting_, is_meant) != 0) ready_.set_readable(!waiting_.empty());
  }

 private:
  EventFd ready_{EventFd::Mode::blocking};
  std::deque<T> waiting_;
};

}  // namespace verbena::os

#include "base/light_mutex.hpp"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sanitizer.hpp"

namespace verbena {
namespace {

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// std::atomic::wait would first yield, and so give a whole time slice to any busy process.
template <class Word>
void wait_while(std::atomic<Word>& word, Word value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

// A favourite would have no time to tell a sanitizer.
const bool allows_favourites =
    !sanitizer::is_watching() && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);

}  // namespace

bool LightMutex::try_lock_by_futex() {
  State expected = State::free;
  if (!state_.compare_exchange_strong(expected, State::held, std::memory_order_acquire))
    return false;
  end_favour();
  if (is_inside_.load(std::memory_order_acquire) != 0) {
    unlock_futex();
    return false;
  }
  on_taken();
  return true;
}

void LightMutex::lock_by_futex() {
  State expected = State::free;
  if (!state_.compare_exchange_strong(expected, State::held, std::memory_order_acquire))
    while (state_.exchange(State::wanted, std::memory_order_acquire) != State::free)
      wait_while(state_, State::wanted);
  end_favour();
  while (is_inside_.load(std::memory_order_acquire) != 0) wait_while(is_inside_, 1U);
  on_taken();
}

void LightMutex::unlock_futex() {
  sanitizer::before_release(this);
  holder_.store(nullptr, std::memory_order_relaxed);
  if (state_.exchange(State::free, std::memory_order_release) == State::wanted) wake_at(&state_);
}

// The favourite stores its flag and then loads ours, and we do the reverse. With a fence between
// the two on both sides, either we see that it is inside, or it sees that the favour has ended.
void LightMutex::end_favour() {
  if (!favoured_.load(std::memory_order_relaxed)) return;
  favoured_.store(nullptr, std::memory_order_relaxed);
  run_length_ = 0;
  membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

void LightMutex::on_taken() {
  sanitizer::after_acquire(this);
  const ThreadId thread = this_thread();
  holder_.store(thread, std::memory_order_relaxed);
  if (runner_ != thread) run_length_ = 0;
  runner_ = thread;
  if (++run_length_ != run_for_favour || stands_aside() || !allows_favourites) return;
  if (!favourite_) favourite_ = thread;
  if (favourite_ == thread) favoured_.store(thread, std::memory_order_relaxed);
}

void LightMutex::wake_at(void* word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace verbena

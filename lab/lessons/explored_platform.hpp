#pragma once

#include <array>

#include "explorer/run.hpp"
#include "progress/platform.hpp"

namespace verbena::lab {

// The Platform of a process that runs on the explorer's clock and threads. It waits for real file
// descriptors, whose state is deterministic as long as the order of the calls on them is.
class ExploredPlatform final : public Platform {
 public:
  explicit ExploredPlatform(bool is_contended = false) : is_contended_{is_contended} {}

  Time now() override { return os::now(); }
  ThreadState& this_thread() override { return threads_.at(run_.this_thread()); }
  bool is_contended(Time /*now*/) override { return is_contended_; }
  // Simulates a busy process that takes a whole time slice, so that pollers soon sleep instead of
  // yielding.
  void yield() override { run_.now += 3ms; }

  void set_alarm(Time time) override;
  void wait_or_alarm(os::WaitSet& waits) override;
  void wait(std::span<pollfd> fds, Time deadline) override;
  void wait(const shm::FutexDoorbell& doorbell, std::uint32_t seen, Time deadline) override;

  // How often the calling thread has slept, other than as the progress thread.
  unsigned sleeps() const { return sleeps_.at(run_.this_thread()); }

 private:
  void sleep(const explorer::Run::Wait& wait);

  explorer::Run& run_ = *explorer::Run::current();
  const bool is_contended_;
  std::array<ThreadState, explorer::Run::max_threads> threads_{};
  std::array<unsigned, explorer::Run::max_threads> sleeps_{};
  Time alarm_ = never;
  Time progress_deadline_ = never;
  explorer::Run::Wait progress_wait_;
};

}  // namespace verbena::lab

#pragma once

#include <array>

#include "explorer/run.hpp"
#include "progress/platform.hpp"

namespace verbena::lab {

// A process on the explorer's clock and threads. The descriptors that it waits for are real, and
// are as repeatable as the order of the calls on them.
class ExploredPlatform final : public Platform {
 public:
  explicit ExploredPlatform(bool is_contended = false) : is_contended_{is_contended} {}

  Time now() override { return os::now(); }
  ThreadState& this_thread() override { return threads_.at(run_.this_thread()); }
  bool is_contended(Time /*now*/) override { return is_contended_; }
  // It is as if a busy process took a whole time slice, so that pollers soon sleep instead.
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
  Time duty_ = never;
  explorer::Run::Wait progress_wait_;
};

}  // namespace verbena::lab

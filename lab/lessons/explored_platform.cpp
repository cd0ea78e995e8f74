#include "lessons/explored_platform.hpp"

#include <algorithm>

namespace verbena::lab {
namespace {

bool is_any_readable(std::span<pollfd> fds) { return poll(fds.data(), fds.size(), 0) > 0; }

}  // namespace

void ExploredPlatform::set_alarm(Time time) {
  alarm_ = time;
  progress_wait_.deadline = std::min(progress_deadline_, alarm_);
}

void ExploredPlatform::wait_or_alarm(os::WaitSet& waits) {
  progress_deadline_ = waits.deadline();
  progress_wait_ = {[&] { return is_any_readable(waits.fds()); },
                    std::min(progress_deadline_, alarm_)};
  sleep(progress_wait_);
  is_any_readable(waits.fds());
  if (run_.now >= alarm_) alarm_ = never;
}

void ExploredPlatform::wait(std::span<pollfd> fds, Time deadline) {
  ++sleeps_.at(run_.this_thread());
  sleep({[&] { return is_any_readable(fds); }, deadline});
  is_any_readable(fds);
}

void ExploredPlatform::wait(const shm::FutexDoorbell& doorbell, std::uint32_t seen, Time deadline) {
  ++sleeps_.at(run_.this_thread());
  sleep({[&] { return doorbell.rings() != seen; }, deadline});
}

void ExploredPlatform::sleep(const explorer::Run::Wait& wait) {
  if (run_.is_exploring()) run_.record("sleep");
  run_.block(wait);
  if (run_.is_exploring()) run_.record("wake");
}

}  // namespace verbena::lab

#include "progress/progress_thread.hpp"

#include <mutex>
#include <utility>

#include "base/tuning.hpp"
#include "os/log.hpp"
#include "os/thread.hpp"

namespace verbena {

// The creator waits for the new thread to start. If it is real-time, the new thread could otherwise
// never run on its core.
ProgressThread::ProgressThread(Lanes& lanes, Lease& lease, std::vector<Job> jobs,
                               std::optional<unsigned> polling_core)
    : lanes_{lanes},
      lease_{lease},
      jobs_{std::move(jobs)},
      thread_{os::start_thread("verbena", [this, polling_core] { run(polling_core); })} {
  std::unique_lock lock{mutex_};
  started_.wait(lock, [this] { return has_started_; });
  platform_.raise_progress_thread();
}

ProgressThread::~ProgressThread() {
  stop();
  thread_.join();
}

void ProgressThread::stop() {
  is_stopping_ = true;
  lanes_.wakeups().progress_thread.set();
}

void ProgressThread::run(std::optional<unsigned> polling_core) {
  platform_.place_progress_thread();
  spin_.skip();
  {
    std::scoped_lock lock{mutex_};
    has_started_ = true;
    started_.notify_all();
  }
  while (!is_stopping_) {
    try {
      if (polling_core) os::move_this_thread_to(*std::exchange(polling_core, {}));
      wait(lease_.is_off() ? poll_lanes() : run_lanes() || !lease_.prepare_to_sleep());
    } catch (const std::exception& error) {
      os::log(error.what());
    }
  }
}

// Returns at least once in each shortest lease, so that descriptors are checked. It does not spin
// while the program polls, since the program needs the core and runs the lanes too.
bool ProgressThread::run_lanes() {
  lease_.expire_if_due();
  const Time start = platform_.now();
  for (Time now = start; now < start + tuning::shortest_lease; now = platform_.now()) {
    if (lease_.is_held()) break;
    if (lanes_.run(now)) {
      spin_.on_wait_over(spins_);
      spin_ = {};
      const bool is_alone = std::exchange(polls_seen_, lease_.polls()) == lease_.polls();
      // The next spin starts here, so that a steady stream soon undoes the back-off.
      if (!is_alone || !may_spin_ || !spin_.goes_on(spins_, platform_.now())) spin_.skip();
    } else if (!spin_.goes_on(spins_, now)) {
      return false;
    }
  }
  if (lease_.prepare_to_stay_awake()) return true;
  spin_.skip();
  return false;
}

// For --dpdk-poll. While the program polls, this stays away from the lane's lock and cache lines.
bool ProgressThread::poll_lanes() {
  const Time start = platform_.now();
  for (Time now = start; now < start + tuning::shortest_lease; now = platform_.now()) {
    if (std::exchange(polls_seen_, lease_.polls()) == lease_.polls())
      lanes_.try_run(now);
    else
      while (platform_.now() < now + tuning::longest_idle_poll) continue;
  }
  return true;
}

void ProgressThread::wait(bool is_busy) {
  const os::EventFd& wakeup = lanes_.wakeups().progress_thread;
  waits_.clear();
  waits_.add(wakeup.fd());
  waits_.add(lease_.fd());
  if (is_busy) waits_.add(Time{});
  for (const Job& job : jobs_) {
    waits_.add(job.fd);
    waits_.add(job.due);
  }
  platform_.wait_or_alarm(waits_);

  if (waits_.is_readable(wakeup.fd())) wakeup.clear();
  if (waits_.is_readable(lease_.fd())) {
    lanes_.peers().serve();
    // While the lease is held, a peer rings only for a packet that the holder has left unread.
    if (lease_.is_held()) lanes_.run(platform_.now());
    // A new ring may have come, on which sleepers have not asked for a doorbell.
    lanes_.wakeups().wake_sleepers();
  }
  const Time now = platform_.now();
  for (Job& job : jobs_)
    if (waits_.is_readable(job.fd) || now >= job.due) job.due = job.run(now);
}

}  // namespace verbena

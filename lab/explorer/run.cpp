#include "explorer/run.hpp"

#include <cxxabi.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <numeric>

#include "base/error.hpp"
#include "explorer/guarded_heap.hpp"

namespace verbena::explorer {
namespace {

using Kind = Failure::Kind;

constexpr std::size_t max_points = 100'000;
constexpr std::size_t max_random_points = 100 * max_points;
using Stack = std::array<std::byte, 256 << 10>;
std::array<Stack, Run::max_threads> stacks;
Stack signal_stack;
// Unlike Run::current(), this stays set while the conditions of waits are evaluated.
Run* under_way = nullptr;

// Turns a segmentation fault, bus error or abort during a run into a failure of that run.
class FaultHandler {
 public:
  FaultHandler() {
    const stack_t stack{.ss_sp = signal_stack.data(), .ss_size = signal_stack.size()};
    sigaltstack(&stack, nullptr);
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (const int signal : signals) sigaction(signal, &action, nullptr);
  }
  FaultHandler(const FaultHandler&) = delete;
  ~FaultHandler() {
    for (const int signal : signals) (void)std::signal(signal, SIG_DFL);
  }

 private:
  static constexpr std::array signals{SIGSEGV, SIGBUS, SIGABRT};

  static void on_fault(int signal, siginfo_t* info, void* /*context*/) {
    if (signal == SIGABRT) Run::fail(Kind::crash, "the thread aborts");
    if (GuardedHeap::get().contains(info->si_addr))
      Run::fail(Kind::use_after_free, "the thread touches memory that has been freed");
    Run::fail(Kind::crash, "the thread follows a wild pointer");
  }
};

std::array<void*, 2>& exception_state() {
  return *reinterpret_cast<std::array<void*, 2>*>(abi::__cxa_get_globals());
}

int lowest_free_descriptor() {
  const int fd = dup(STDERR_FILENO);
  close(fd);
  return fd;
}

}  // namespace

Run::Outcome Run::perform(const Scenario& scenario, const Schedule& schedule, bool keeps_steps) {
  return Run{schedule, keeps_steps}.perform(scenario);
}

Run::Outcome Run::perform_at_random(const Scenario& scenario, std::uint64_t seed) {
  const Schedule none;
  Run run{none, false};
  run.points_for_a_preemption_ = 4 << run.random_.emplace(seed)() % 7;
  return run.perform(scenario);
}

Run::Outcome Run::perform(const Scenario& scenario) {
  const FaultHandler handler;
  GuardedHeap& heap = GuardedHeap::get();
  heap.reset();
  const int first_descriptor = lowest_free_descriptor();
  Run& run = *this;
  active = under_way = &run;
  run.start_thread("main", [&] {
    scenario();
    if (heap.live_blocks() != 0) fail(Kind::leak, "some memory is never freed");
  });

  heap.set_in_use(true);
  swapcontext(&run.caller_, &run.threads_.front().context);
  heap.set_in_use(false);
  active = under_way = nullptr;
  if (!run.outcome_.failure) return std::move(run.outcome_);

  // The failed run was abandoned without unwinding, and the scenario's destructors must never run.
  // So clean up here without calling them.
  exception_state() = {};
  for (int fd = first_descriptor; fd < FD_SETSIZE; ++fd) close(fd);  // A scenario opens few.
  for (Thread& thread : run.threads_) new (&thread.body) std::function<void()>;
  return std::move(run.outcome_);
}

void Run::fail(Kind kind, std::string_view detail) {
  injector::set_judge(nullptr);
  GuardedHeap::get().set_in_use(false);
  Run& run = *under_way;
  std::vector<std::string> names;
  names.reserve(run.threads_.size());
  for (const Thread& thread : run.threads_) names.push_back(thread.name);
  run.steps_.push_back({run.running_, "FAILS", run.count_});
  run.outcome_.failure = {kind,  std::string{detail},  run.schedule_, run.preemptions_,
                          names, std::move(run.steps_)};
  setcontext(&run.caller_);
  std::abort();
}

std::uint32_t Run::start_thread(std::string_view name, std::function<void()> body) {
  const GuardedHeap::Bypass bypass;
  const auto number = static_cast<std::uint32_t>(threads_.size());
  if (number == max_threads) fail(Kind::wrong_result, "the scenario starts too many threads");
  Thread& thread = threads_.emplace_back(Thread{std::string{name}, std::move(body)});
  getcontext(&thread.context);
  thread.context.uc_stack = {.ss_sp = stacks[number].data(), .ss_size = sizeof(Stack)};
  // The engine starts its thread with all signals blocked, but FaultHandler needs to get them.
  sigemptyset(&thread.context.uc_sigmask);
  makecontext(&thread.context, enter, 0);
  return number;
}

void Run::enter() {
  Run& run = *active;
  Thread& self = run.threads_[run.running_];
  try {
    std::exchange(self.body, nullptr)();
  } catch (const std::exception& error) {
    fail(Kind::wrong_result, error.what());
  }
  if (run.running_ == 0) setcontext(&run.caller_);
  self.has_ended = true;
  run.yield();
}

void Run::block(const Wait& wait) {
  threads_[running_].wait = &wait;
  yield();
  threads_[running_].wait = nullptr;
}

void Run::settle() {
  const Thread& self = threads_[running_];
  block({[&] {
    return std::ranges::none_of(threads_, [&](auto& one) { return &one != &self && can_run(one); });
  }});
}

bool Run::can_run(const Thread& thread) const {
  if (thread.has_ended || !thread.wait) return !thread.has_ended;
  Run* const before = std::exchange(active, nullptr);
  const bool is_over = now >= thread.wait->deadline || thread.wait->is_over();
  active = before;
  return is_over;
}

std::uint32_t Run::pick_next() {
  if (++points_ > (random_ ? max_random_points : max_points))
    fail(Kind::deadlock, "the threads keep running and never finish");
  const bool can_go_on = can_run(threads_[running_]);
  if (can_go_on && (!is_exploring_ || (random_ && (*random_)() % points_for_a_preemption_ != 0)))
    return running_;

  std::array<std::uint32_t, max_threads> options{running_};
  std::size_t count = can_go_on ? 1 : 0;
  for (std::uint32_t other = 0; other < threads_.size(); ++other)
    if (other != running_ && can_run(threads_[other])) options[count++] = other;
  if (count == 0) {
    wait_for_a_deadline();
    return pick_next();
  }
  if (random_) return options[(*random_)() % count];
  return is_exploring_ ? decide({options.data(), count}, can_go_on) : options[0];
}

// Advances the clock to the earliest deadline. It is called only when no thread can run. If no
// thread has a deadline, the run fails.
void Run::wait_for_a_deadline() {
  Time first = never;
  for (const Thread& thread : threads_)
    if (!thread.has_ended) first = std::min(first, thread.wait->deadline);
  if (first != never) {
    slept += first - now;
    now = first;
    return;
  }
  active = nullptr;
  for (running_ = 0; running_ < threads_.size(); ++running_)
    if (const Thread& one = threads_[running_];
        !one.has_ended && one.wait->is_owed && one.wait->is_owed())
      fail(Kind::lost_wake_up, "the thread sleeps for ever, although it has work to do");
  running_ = static_cast<std::uint32_t>(threads_.size() - 1);
  fail(Kind::deadlock, "every thread waits for another");
}

std::uint32_t Run::choose(std::uint32_t options) {
  const GuardedHeap::Bypass bypass;
  std::vector<std::uint32_t> all(options);
  std::iota(all.begin(), all.end(), 0);
  return decide(all, false);
}

std::uint32_t Run::decide(std::span<const std::uint32_t> options, bool others_preempt) {
  if (options.size() == 1) return options[0];
  const std::uint32_t decision = decisions_++;
  if (departures_taken_ == schedule_.size()) {
    const GuardedHeap::Bypass bypass;
    for (const std::uint32_t option : options.subspan(1))
      outcome_.alternatives.push_back({{decision, option}, others_preempt});
    return options[0];
  }
  const Departure next = schedule_[departures_taken_];
  if (next.decision != decision) return options[0];
  if (std::ranges::find(options, next.option) == options.end())
    fail(Kind::wrong_result, "the schedule does not fit this scenario");
  ++departures_taken_;
  preemptions_ += others_preempt && next.option != options[0] ? 1 : 0;
  return next.option;
}

void Run::switch_to(std::uint32_t next) {
  if (next == running_) return;
  Thread& from = threads_[std::exchange(running_, next)];
  Thread& to = threads_[next];
  from.exceptions = std::exchange(exception_state(), to.exceptions);
  from.judge = injector::set_judge(to.judge);
  const int error = errno;
  swapcontext(&from.context, &to.context);
  errno = error;
}

void Run::record(std::string_view text) {
  if (!keeps_steps_) return;
  const GuardedHeap::Bypass bypass;
  steps_.push_back({running_, std::string{text}, count_});
}

void Run::show_count(int count) {
  count_ = count;
  if (!steps_.empty() && steps_.back().thread == running_) steps_.back().count = count;
}

}  // namespace verbena::explorer

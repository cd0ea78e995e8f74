#include "verbs/shim_hooks.hpp"

#include <fcntl.h>

#include "check/checker.hpp"
#include "os/call_scope.hpp"
#include "process/boundary.hpp"
#include "process/process.hpp"
#include "rdma_cm/event_channel.hpp"
#include "sysfs/tree.hpp"
#include "verbs/channel.hpp"

namespace verbena::provider {
namespace {

// Runs a hook that needs the engine's locks. If a signal handler has interrupted a verb, the thread
// may hold those locks already, so the hook fails with EDEADLK.
template <class Body>
ssize_t outside_any_verb(Body body, const char* name = __builtin_FUNCTION()) {
  if (os::CallScope::is_open()) {
    errno = EDEADLK;
    return -1;
  }
  const os::CallScope scope;
  return or_minus_one(body, name);
}

int on_open(int folder, const char* relative_path, int flags) {
  const os::CallScope scope;
  int refusal_code = 0;
  const int result = or_minus_one([&] {
    const auto path = absolute_path(folder, relative_path);
    if (path == "/dev/infiniband/rdma_cm" && !(flags & O_PATH))
      return rdma_cm::EventChannel::open().release();
    try {
      std::optional<os::Fd> fd = open_in_tree(path, flags);
      return fd ? fd->release() : shim::not_ours;
    } catch (const Refusal& refusal) {  // Not logged, as programs probe many paths.
      refusal_code = refusal.code();
      return -1;
    }
  });
  if (refusal_code != 0) errno = refusal_code;
  return result;
}

ssize_t on_read(int fd, void* event, std::size_t size) {
  return outside_any_verb([&]() -> ssize_t {
    return Process::get().find(fd)->read({static_cast<std::byte*>(event), size});
  });
}

ssize_t on_device_write(const void* command, std::size_t size) {
  return outside_any_verb([&]() -> ssize_t {
    return run_device_command({static_cast<const std::byte*>(command), size});
  });
}

ssize_t on_write(int fd, const void* command, std::size_t size) {
  return outside_any_verb(
      [&]() -> ssize_t {
        return Process::get().find(fd)->write({static_cast<const std::byte*>(command), size});
      },
      "rdma_cm");
}

dirent* on_readdir(int fd) {
  return or_null([&] { return Process::get().find(fd)->next_entry(); });
}

int on_close(int fd) {
  // Inside a verb, leave the Descriptor in place. It is dropped when its number is next claimed.
  if (os::CallScope::is_open()) return 0;
  const os::CallScope scope;
  return or_errno([&] { Process::get().on_close(fd); });
}

void on_duplicate(int original, int copy) {
  if (os::CallScope::is_open()) return;
  const os::CallScope scope;
  or_errno([&] { Process::get().on_duplicate(original, copy); });
}

// Calls `use(waiter)`, unless there is no engine, or a signal handler has interrupted a verb.
template <class Use>
void with_event_waiter(Use use) {
  if (os::CallScope::is_open()) return;
  const os::CallScope scope;
  or_errno([&] {
    if (const auto engine = Process::get().running_engine()) use(engine->event_waiter());
  });
}

shim::WaitStep next_wait_step(bool is_read) {
  using Step = EventWaiter::Step;
  using Kind = shim::WaitStep::Kind;
  shim::WaitStep next;
  with_event_waiter([&](EventWaiter& waiter) {
    const Step step = waiter.next(is_read ? EventWaiter::Call::read : EventWaiter::Call::poll);
    if (step != Step::sleep)
      next = {step == Step::look ? Kind::look : Kind::watch, waiter.doorbells()};
  });
  return next;
}

void end_wait() {
  with_event_waiter([](EventWaiter& waiter) { waiter.end(); });
}

// Runs `record(watch)`. If that returns true, waits until the lanes have finished the packets that
// they are processing. A thread that is inside a verb does not wait: it may hold a lane's lock, and
// it frees only verbena's own memory. Returns false, without running `record`, if this thread
// already holds the MappingWatch's lock.
template <class Record>
bool tell_watch(Record record) {
  if (MappingWatch::is_locked_by_this_thread()) return false;
  const bool is_in_verb = os::CallScope::is_open();
  const os::CallScope scope;
  or_errno([&] {
    if (record(Process::get().mappings()) && !is_in_verb) Process::get().wait_for_lanes();
  });
  return true;
}

bool before_change(shim::MappingChange& change) {
  if (check::is_on && !os::CallScope::is_open() && change.cause == std::string_view{"munmap"}) {
    const os::CallScope scope;
    const auto [start, end] = change.pages;
    or_errno([range = Range{start, end - start}] { check::Checker::get().on_unmap(range); });
  }
  return tell_watch([&](MappingWatch& watch) { return watch.before_change(change); });
}

void after_change(shim::MappingChange& change, shim::MappingChange::Outcome outcome) {
  tell_watch([&](MappingWatch& watch) {
    watch.after_change(change, outcome);
    return false;
  });
}

void before_free(Span block) {
  tell_watch([&](MappingWatch& watch) { return watch.before_free(block); });
}

void after_trim(Span addresses) {
  tell_watch([&](MappingWatch& watch) {
    watch.after_trim(addresses);
    return false;
  });
}

void on_main_exit() { or_errno(Process::on_main_exit); }

}  // namespace

const shim::Hooks shim_hooks{on_open,       on_device_write,
                             on_read,       on_write,
                             on_readdir,    on_close,
                             on_duplicate,  next_wait_step,
                             end_wait,      os::Fd::first_owned,
                             before_change, after_change,
                             before_free,   after_trim,
                             on_main_exit,  os::EventFd::blocking_clears};

}  // namespace verbena::provider

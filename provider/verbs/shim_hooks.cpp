#include "verbs/shim_hooks.hpp"

#include "check/checker.hpp"
#include "files/files.hpp"
#include "files/listing.hpp"
#include "files/walk.hpp"
#include "netlink/socket.hpp"
#include "os/call_scope.hpp"
#include "os/uncancellable.hpp"
#include "process/boundary.hpp"
#include "process/process.hpp"
#include "verbs/channel.hpp"
#include "verbs/driver.hpp"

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

// Runs a hook that may be called from inside a verb too, as libibverbs and DPDK's drivers read
// sysfs. The body fails by throwing, or as a system call does.
template <class Body>
auto as_system_call(Body body, const char* name = __builtin_FUNCTION()) {
  const os::CallScope scope;
  std::invoke_result_t<Body> result = -1;
  errno_of([&] { return (result = body()) < 0 ? errno : 0; }, name);
  return result;
}

int look_up(const char* path, bool follows, shim::Place& place) {
  return as_system_call([&] { return files::look_up(path, follows, place); });
}

int on_open(const char* path, int flags) {
  return as_system_call([&] { return files::open(path, flags); });
}

void refresh(int fd, const char* path) {
  const os::CallScope scope;
  or_errno([&] { files::refresh(fd, path); });
}

dirent* on_readdir(int fd) {
  const os::CallScope scope;
  return or_null([&] { return files::Listing::of(fd)->next(); });
}

long tell_folder(int fd) {
  return as_system_call([&] { return static_cast<long>(files::Listing::of(fd)->position()); });
}

void seek_folder(int fd, long position) {
  const os::CallScope scope;
  or_errno(
      [&] { position == 0 ? files::Listing::rewind(fd) : files::Listing::of(fd)->seek(position); });
}

FTS* open_walk(char* const* paths, int options, shim::WalkOrder order) {
  return or_null([&]() -> FTS* { return new files::Walk{paths, options, order}; });
}

// At the end of a walk, errno is 0.
FTSENT* step_walk(FTS* walk, bool lists_children) {
  errno = 0;
  return or_null([&] {
    auto& ours = static_cast<files::Walk&>(*walk);
    return lists_children ? ours.children() : ours.read();
  });
}

void close_walk(FTS* walk) { delete static_cast<files::Walk*>(walk); }

int open_netlink(int type) {
  return as_system_call([&] {
    register_with_libibverbs();
    return netlink::Socket::open(type).release();
  });
}

void serve_netlink(int fd) {
  const os::CallScope scope;
  or_errno([&] { Process::get().find<netlink::Socket>(fd)->serve(); });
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

void tell_checker(std::string_view call, Span span) {
  if (!check::is_on || os::CallScope::is_open() || (call != "munmap" && call != "free")) return;
  const os::CallScope scope;
  const os::Uncancellable uncancellable;
  or_errno([&] { check::Checker::get().on_release(call, {span.start, span.end - span.start}); });
}

bool before_change(shim::MappingChange& change) {
  tell_checker(change.cause, change.pages);
  return tell_watch([&](MappingWatch& watch) { return watch.before_change(change); });
}

void after_change(shim::MappingChange& change, shim::MappingChange::Outcome outcome) {
  tell_watch([&](MappingWatch& watch) {
    watch.after_change(change, outcome);
    return false;
  });
}

void before_free(Span block) {
  tell_checker("free", block);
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

const shim::Hooks shim_hooks{.look_up = look_up,
                             .open = on_open,
                             .refresh = refresh,
                             .next_entry = on_readdir,
                             .tell_folder = tell_folder,
                             .seek_folder = seek_folder,
                             .open_walk = open_walk,
                             .step_walk = step_walk,
                             .close_walk = close_walk,
                             .open_netlink = open_netlink,
                             .serve_netlink = serve_netlink,
                             .run_command = on_device_write,
                             .read = on_read,
                             .write = on_write,
                             .close = on_close,
                             .duplicate = on_duplicate,
                             .next_wait_step = next_wait_step,
                             .end_wait = end_wait,
                             .first_private = os::Fd::first_owned,
                             .before_change = before_change,
                             .after_change = after_change,
                             .before_free = before_free,
                             .after_trim = after_trim,
                             .on_main_exit = on_main_exit,
                             .blocking_clears = os::EventFd::blocking_clears};

}  // namespace verbena::provider

#include "control/control.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <thread>

#include "base/error.hpp"
#include "os/clock.hpp"

namespace verbena {
namespace {

constexpr std::string_view mailbox_name = "verbena-control-";
constexpr Duration answer_timeout = 5s;

// The first byte of the mailbox says what the mailbox holds. It is written after the text, so a
// reader never sees a partial message.
enum class Mark : char { none = 0, request = '?', reply = '+', refusal = '-' };

Mark mark_in(const os::Fd& mailbox) {
  Mark mark = Mark::none;
  os::check(pread(mailbox.get(), &mark, 1, 0), "read a control message");
  return mark;
}

std::string text_in(const os::Fd& mailbox) {
  struct stat status {};
  os::check(fstat(mailbox.get(), &status), "read a control message");
  std::string text(status.st_size, '\0');
  text.resize(
      os::check(pread(mailbox.get(), text.data(), text.size(), 1), "read a control message"));
  return text;
}

void post(const os::Fd& mailbox, Mark mark, const std::string& text) {
  if (ftruncate(mailbox.get(), 0) != 0 ||
      pwrite(mailbox.get(), text.data(), text.size(), 1) != std::ssize(text) ||
      pwrite(mailbox.get(), &mark, 1, 0) != 1)
    os::fail("write a control message");
}

// Returns the paths in /proc of a process's mailbox and doorbell.
std::array<std::filesystem::path, 2> find_control(pid_t pid) {
  const std::filesystem::path folder = fmt::format("/proc/{}/fd", pid);
  const std::string prefix = fmt::format("/memfd:{}", mailbox_name);
  std::error_code error;
  const std::filesystem::directory_iterator entries{folder, error};
  if (error == std::errc::no_such_file_or_directory)
    throw Error{ESRCH, "there is no process {}", pid};
  if (error)
    throw Error{error.value(),
                "cannot look into process {}: {}; run this as the user that it belongs to", pid,
                error.message()};

  for (const auto& entry : entries)
    if (const std::string name = read_symlink(entry, error); name.starts_with(prefix))
      return {entry, folder / std::to_string(std::strtoul(&name[prefix.size()], nullptr, 10))};
  throw Error{ENODEV,
              "process {} does not have verbena's device open; if it has started one that does, "
              "give that one's PID",
              pid};
}

}  // namespace

Control::Control(Handler handler) : handler_{std::move(handler)} {
  std::array<int, 2> ends{};
  os::check(pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "create a pipe");
  doorbell_ = os::Fd{ends[0]};
  doorbell_writer_ = os::Fd{ends[1]};
  mailbox_ = {memfd_create(fmt::format("{}{}", mailbox_name, fd()).c_str(), MFD_CLOEXEC),
              "create the control mailbox"};
}

void Control::serve() const {
  std::array<char, 64> rings{};
  if (read(fd(), rings.data(), rings.size()) <= 0 || mark_in(mailbox_) != Mark::request) return;
  try {
    post(mailbox_, Mark::reply, handler_(text_in(mailbox_)));
  } catch (const std::exception& error) {
    post(mailbox_, Mark::refusal, error.what());
  }
}

bool Control::is_offered_by(pid_t pid) try {
  find_control(pid);
  return true;
} catch (const std::runtime_error&) {  // The process may also have exited during the search.
  return false;
}

std::string Control::ask(pid_t pid, const std::string& request) {
  const auto [mailbox_path, doorbell_path] = find_control(pid);
  const std::string step = fmt::format("reach process {}", pid);
  const os::Fd mailbox{open(mailbox_path.c_str(), O_RDWR | O_CLOEXEC), step};
  const os::Fd doorbell{open(doorbell_path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK), step};

  // Only one command may use the mailbox at a time.
  os::check(flock(mailbox.get(), LOCK_EX), step);
  post(mailbox, Mark::request, request);
  os::check(write(doorbell.get(), "!", 1), step);

  for (const Time limit = os::now() + answer_timeout; os::now() < limit;) {
    const Mark mark = mark_in(mailbox);
    if (mark == Mark::reply) return text_in(mailbox);
    if (mark == Mark::refusal) throw Error{EINVAL, "process {}: {}", pid, text_in(mailbox)};
    std::this_thread::sleep_for(1ms);
  }
  // Withdraw the request, so that the process does not act on it later.
  post(mailbox, Mark::none, {});
  throw Error{ETIMEDOUT, "process {} does not answer; it may be stopped, or have ended", pid};
}

}  // namespace verbena

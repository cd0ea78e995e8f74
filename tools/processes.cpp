#include "tools/processes.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "base/error.hpp"
#include "config/option_text.hpp"
#include "control/control.hpp"
#include "os/scheduling.hpp"

namespace verbena::tools {
namespace {

std::string read_proc(pid_t pid, const char* file) {
  std::ostringstream text;
  text << std::ifstream{fmt::format("/proc/{}/{}", pid, file)}.rdbuf();
  return text.str();
}

std::vector<pid_t> find_processes() {
  std::vector<pid_t> found;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc"}) {
    const auto pid = static_cast<pid_t>(parse_whole_number(entry.path().filename()).value_or(0));
    struct stat status {};
    if (pid != 0 && ::stat(entry.path().c_str(), &status) == 0 && status.st_uid == geteuid() &&
        Control::is_offered_by(pid))
      found.push_back(pid);
  }
  std::ranges::sort(found);
  return found;
}

// Asks one process, unless it stays stopped.
Json ask_one(pid_t pid, const std::string& request) {
  for (int looks = 0; os::is_stopped(pid); std::this_thread::sleep_for(5ms))
    if (++looks == 20) throw Error{EAGAIN, "process {} is stopped, and cannot answer", pid};
  return Json::parse(Control::ask(pid, request));
}

}  // namespace

pid_t parse_pid(const std::string& typed, std::string_view command, std::string_view example) {
  const std::uint64_t pid = parse_whole_number(typed).value_or(0);
  if (pid == 0 || pid > std::numeric_limits<pid_t>::max())
    throw Error{EINVAL, "{}: {:?} is not a PID; write it as in `{}`", command, typed, example};
  return static_cast<pid_t>(pid);
}

ProcessSelection::ProcessSelection(std::string_view command, const std::vector<std::string>& pids) {
  for (const std::string& typed : pids)
    named_.push_back(parse_pid(typed, command, fmt::format("verbena {} 1234", command)));
}

Json ProcessSelection::ask(const std::string& request) const {
  Json replies = Json::array();
  for (const pid_t pid : named_.empty() ? find_processes() : named_) {
    std::string name = read_proc(pid, "comm");
    if (name.ends_with('\n')) name.pop_back();
    try {
      replies.push_back(ask_one(pid, request));
    } catch (const std::exception& error) {
      if (!named_.empty()) throw;
      if (!Control::is_offered_by(pid)) continue;  // The process has exited meanwhile.
      replies.push_back({{"error", error.what()}});
    }
    replies.back().update({{"pid", pid}, {"name", name}});
  }
  return replies;
}

std::string printable(const std::string& text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string title_of(const Json& process) {
  return fmt::format("{} {}", process["pid"].get<pid_t>(), printable(process["name"]));
}

// The output is escaped to ASCII, because JSON allows some control characters unescaped, and they
// would reach the terminal.
void print_json(const Json& processes) {
  fmt::print("{}\n",
             Json{{"processes", processes}}.dump(-1, ' ', true, Json::error_handler_t::replace));
}

void print_that_there_are_none() {
  fmt::print("No process of this user has the device open. Start one with `verbena run`.\n");
}

}  // namespace verbena::tools

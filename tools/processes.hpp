#pragma once

#include <nlohmann/json.hpp>
#include <sys/types.h>

#include <string>
#include <vector>

namespace verbena::tools {

using Json = nlohmann::json;

// Parses a PID. If it is invalid, throws an Error that starts with `command` and shows `example`.
pid_t parse_pid(const std::string& typed, std::string_view command, std::string_view example);

// The processes that a subcommand queries: those named on the command line, or by default all of
// this user's processes that have the device open.
class ProcessSelection {
 public:
  static constexpr const char* help = "By default, all your processes that have the device open";

  // Throws an Error if one of `pids` is not a valid PID.
  ProcessSelection(std::string_view command, const std::vector<std::string>& pids);

  // Sends `request` to each process and returns the replies, each with "pid" and "name" added. A
  // process that does not answer gets an "error" entry instead. If that process was named on the
  // command line, this throws.
  Json ask(const std::string& request) const;

 private:
  std::vector<pid_t> named_;
};

// Escapes every control character and invalid UTF-8 byte, so that untrusted text is safe to print.
std::string printable(const std::string& text);
// Returns the PID and name of a process, as in "1234 ib_write_bw".
std::string title_of(const Json& process);

void print_json(const Json& processes);
void print_that_there_are_none();

}  // namespace verbena::tools

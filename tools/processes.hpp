#pragma once

#include <nlohmann/json.hpp>
#include <sys/types.h>

#include <string>
#include <vector>

namespace verbena::tools {

using Json = nlohmann::json;

// Throws an Error that starts with `command`, and shows the `example`.
pid_t parse_pid(const std::string& typed, std::string_view command, std::string_view example);

// The processes that a command is about: those named, or else all of this user's that have the
// device open.
class Audience {
 public:
  static constexpr const char* help = "By default, each of this user's that has the device open";

  // Throws an Error for a word that is no PID.
  Audience(std::string_view command, const std::vector<std::string>& pids);

  // Their replies, each with "pid" and "name". One that does not answer has an "error" instead,
  // unless it was named: then this throws.
  Json ask(const std::string& request) const;

 private:
  std::vector<pid_t> named_;
};

// Text from outside, with every control character and broken byte as an escape.
std::string printable(const std::string& text);
// As in "1234 ib_write_bw".
std::string title_of(const Json& process);

void print_json(const Json& processes);
void print_that_there_are_none();

}  // namespace verbena::tools

#include <boost/algorithm/string/predicate.hpp>
#include <unistd.h>

#include <array>
#include <string_view>

#include "base/error.hpp"
#include "config/option_text.hpp"
#include "os/fd.hpp"
#include "os/log.hpp"
#include "tools/commands.hpp"
#include "tools/environment.hpp"

namespace verbena::tools {
namespace {

// The exit status for verbena's own failures. It is the one that env(1) uses, so that a script can
// tell them from failures of the command.
constexpr int our_failure = 125;

constexpr std::string_view usage =
    R"(RDMA for any Linux process, with no adapter, kernel module or root.

Usage:
  verbena run [FLAGS] -- COMMAND...   Run COMMAND with the device verbena0
  verbena env [FLAGS]                 Print the variables that do the same, as for eval
  verbena ls [PID...]                 Show the objects of running processes
  verbena stat [PID...]               Show their counters
  verbena top [PID...]                Show their counters as live rates
  verbena inject PID EVENT [--qp N]   Make the device of a running process fail
  verbena sysfs [FLAGS] FOLDER        Copy its part of /sys, for programs that bypass libc
  verbena doctor [FLAGS]              Check this machine, and say how to fix it
  verbena lab [LESSON | --all]        Watch lifetime bugs happen, and the shipped code avoid them
  verbena --version

`verbena run --help` lists the flags. With none, the device serves this host only.
)";

// The lab is a separate program, because it contains a second copy of the engine that is built for
// the schedule explorer.
int lab(Arguments arguments) {
  const auto program = library_folder() / "verbena-lab";
  execv(program.c_str(), arguments.data());
  os::fail(fmt::format("run {:?}", program.string()));
}

int dispatch(Arguments arguments) {
  constexpr auto names = std::to_array<std::string_view>(
      {"run", "env", "ls", "stat", "top", "inject", "sysfs", "doctor", "lab"});
  constexpr std::array commands{run, env, ls, stat, top, inject, sysfs, doctor, lab};
  if (arguments.empty())
    throw Error{EINVAL, "say `run` or `env`, or try `lab`; see `verbena --help`"};
  const std::string_view word = arguments[0];
  const std::size_t nearest = nearest_to(word, names);
  if (boost::iequals(word, names.at(nearest))) return commands.at(nearest)(arguments);

  if (word == "--version")
    fmt::print("verbena {}\n", VERBENA_VERSION);
  else if (word == "--help" || word == "-h" || word == "help")
    fmt::print("{}", usage);
  else
    throw Error{EINVAL,
                "unknown subcommand {:?}, and the nearest is {}; to run a program, say `run` first",
                word, names.at(nearest)};
  return 0;
}

}  // namespace
}  // namespace verbena::tools

int main(int argc, char** argv) {
  try {
    return verbena::tools::dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    verbena::os::log(error.what());
    return verbena::tools::our_failure;
  }
}

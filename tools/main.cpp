#include <unistd.h>

#include <cstdlib>
#include <span>
#include <string_view>
#include <system_error>

#include "base/error.hpp"
#include "os/fd.hpp"
#include "os/log.hpp"
#include "tools/environment.hpp"
#include "tools/inject.hpp"
#include "tools/preflight.hpp"
#include "tools/subcommand.hpp"

namespace verbena::tools {
namespace {

// As env(1) has them, so that a script can tell our failures from its command's.
constexpr int our_failure = 125;
constexpr int cannot_execute = 126;
constexpr int not_found = 127;

constexpr std::string_view usage =
    R"(RDMA for any Linux process, with no adapter, kernel module or root.

Usage:
  verbena run [FLAGS] -- COMMAND...   Run COMMAND with the device verbena0
  verbena env [FLAGS]                 Print the exports that do the same, for eval
  verbena inject PID EVENT [--qp N]   Make the device of a running process fail
  verbena lab [LESSON | --all]        Watch lifetime bugs happen, and the shipped code avoid them
  verbena --version

`verbena run --help` lists the flags. With none, the device serves this host only.
)";

struct Request {
  Options options = Options::from_environment();
  std::vector<std::string> command;
  bool wants_help = false;
};

// `arguments` starts with the name of the subcommand.
Request parse(std::span<char*> arguments, const char* description) {
  Request request;
  CLI::App app{description, fmt::format("verbena {}", arguments[0])};
  app.prefix_command();  // From the first word that is no flag, all is the command's, untouched.
  for (const OptionInfo& option : option_table) {
    std::string& value = request.options.*option.member;
    const std::string help = fmt::format("{} [{}]", option.help, option.variable);
    if (option.implied) {
      app.add_flag(fmt::format("{}{{{}}}", option.flag, option.implied), value, help);
      continue;
    }
    app.add_option(option.flag, value, help)
        ->type_name(option.value_name)
        ->multi_option_policy(option.is_list ? CLI::MultiOptionPolicy::Join
                                             : CLI::MultiOptionPolicy::Throw)
        ->check([](const std::string& given) { return given.empty() ? "needs a value" : ""; });
  }
  if (!parse_or_help(app, arguments)) return {.wants_help = true};

  request.command = app.remaining();
  if (request.command.empty()) return request;
  if (request.command.front() == "--")
    request.command.erase(request.command.begin());
  else if (request.command.front().starts_with('-'))
    throw Error{EINVAL, "unknown flag {:?}; see `{} --help`", request.command.front(),
                app.get_name()};
  return request;
}

std::vector<Variable> prepare(Options options) {
  const Config config = Config::parse(options);
  const auto libraries = library_folder();
  preflight(config, libraries);
  options.counters = config.counters;  // Absolute, since the command may change its folder.
  return environment_for(options, libraries);
}

int run(std::span<char*> arguments) {
  Request request = parse(arguments, "Runs the command that follows with the device verbena0.");
  if (request.wants_help) return 0;
  if (request.command.empty())
    throw Error{EINVAL, "no command to run; give one, as in `verbena run -- ibv_devices`"};

  for (const auto& [name, value] : prepare(request.options))
    setenv(name.c_str(), value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): one thread.
  std::vector<char*> argv;
  for (std::string& word : request.command) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());

  const int error = errno;
  os::log(fmt::format("cannot run {:?}: {}", argv[0], std::generic_category().message(error)));
  return error == ENOENT ? not_found : cannot_execute;
}

int env(std::span<char*> arguments) {
  const Request request = parse(arguments, "Prints the exports that give programs verbena0.");
  if (request.wants_help) return 0;
  if (!request.command.empty())
    throw Error{EINVAL, "`verbena env` takes no command; use `verbena run` for {:?}",
                request.command.front()};
  for (const Variable& variable : prepare(request.options))
    fmt::print("{}\n", export_line(variable));
  return 0;
}

// It holds a second copy of the engine, built for the explorer, and so is a program of its own.
int lab(std::span<char*> arguments) {
  const auto program = library_folder() / "verbena-lab";
  execv(program.c_str(), arguments.data());  // They end in a null, as main's do.
  os::fail(fmt::format("run {:?}", program.string()));
}

int dispatch(std::span<char*> arguments) {
  if (arguments.empty())
    throw Error{EINVAL, "say `run` or `env`, or try `lab`; see `verbena --help`"};
  const std::string_view word = arguments[0];
  if (word == "run") return run(arguments);
  if (word == "env") return env(arguments);
  if (word == "inject") return inject(arguments);
  if (word == "lab") return lab(arguments);
  if (word == "--version")
    fmt::print("verbena {}\n", VERBENA_VERSION);
  else if (word == "--help" || word == "-h" || word == "help")
    fmt::print("{}", usage);
  else
    throw Error{EINVAL, "unknown subcommand {:?}; say `run` or `env` first", word};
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

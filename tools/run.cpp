#include <unistd.h>

#include <cstdlib>
#include <system_error>

#include "base/error.hpp"
#include "os/fd.hpp"
#include "os/log.hpp"
#include "tools/env_format.hpp"
#include "tools/environment.hpp"
#include "tools/preflight.hpp"
#include "tools/subcommand.hpp"

namespace verbena::tools {
namespace {

std::vector<Variable> prepare(Options options, Destination destination) {
  const Config config = Config::parse(options);
  const auto libraries = library_folder();
  if (destination == Destination::here) preflight(config, libraries);
  // Pass on absolute paths, because the command may change its working directory.
  options.counters = config.counters;
  options.pcap = config.pcap;
  options.fabric_dir = config.fabric_dir;
  return environment_for(options, libraries, destination);
}

}  // namespace

int exec_with_device(std::vector<std::string> command, const Options& options) {
  // The same exit statuses as env(1).
  constexpr int cannot_execute = 126;
  constexpr int not_found = 127;

  for (const auto& [name, value] : prepare(options, Destination::here))
    setenv(name.c_str(), value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): one thread.
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());

  const int error = errno;
  os::log(fmt::format("cannot run {:?}: {}", argv[0], std::generic_category().message(error)));
  return error == ENOENT ? not_found : cannot_execute;
}

int run(Arguments arguments) {
  const auto request =
      parse_request(arguments, "Runs the command that follows with the device verbena0.");
  if (!request) return 0;
  if (request->command.empty())
    throw Error{EINVAL, "no command to run; give one, as in `verbena run -- ibv_devices`"};
  return exec_with_device(request->command, request->options);
}

int env(Arguments arguments) {
  std::string format_name = "sh";
  const auto request = parse_request(
      arguments, "Prints the variables that give programs verbena0.", [&](CLI::App& app) {
        app.add_option("--format", format_name, "Write them for sh, systemd, docker or github")
            ->type_name("NAME");
      });
  if (!request) return 0;
  if (!request->command.empty())
    throw Error{EINVAL, "`verbena env` takes no command; use `verbena run` for {:?}",
                request->command.front()};
  const EnvFormat& format = EnvFormat::named(format_name);
  std::string text;  // Nothing is printed if any value is refused.
  for (const Variable& variable : prepare(request->options, format.destination))
    text += format.write(variable) + '\n';
  fmt::print("{}", text);
  os::check(std::fflush(stdout), "write the variables");
  return 0;
}

}  // namespace verbena::tools

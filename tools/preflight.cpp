#include "tools/preflight.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <string>

#include "base/error.hpp"
#include "control/counter_report.hpp"
#include "link/capture/capture_file.hpp"
#include "os/fd.hpp"
#include "os/thread.hpp"
#include "port/port.hpp"

namespace verbena::tools {
namespace {

constexpr int probe_passed = 42;  // Not 0, because the EAL also exits with 0 after --help.

[[noreturn]] void run_probe(const dpdk::Module& module, const dpdk::Settings& settings,
                            const os::Fd& complaints) {
  const os::Fd discard{open("/dev/null", O_WRONLY | O_CLOEXEC)};
  dup2(discard.get(), STDOUT_FILENO);  // The EAL prints its whole usage there.
  dup2(complaints.get(), STDERR_FILENO);
  try {
    if (settings.polling_core) os::move_this_thread_to(*settings.polling_core);
    module.probe(settings);
    _exit(probe_passed);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    _exit(1);
  }
}

// Picks the most useful line of the probe's error output. The first choice is getopt's message
// about a wrong option, which starts with the program's name. The second is the DPDK link's own
// message, and the last is the first line that the EAL printed.
std::string best_complaint(const os::Fd& complaints) {
  std::ifstream lines{fmt::format("/proc/self/fd/{}", complaints.get())};
  std::string best;
  for (std::string line; std::getline(lines, line);) {
    if (const std::string signature = "verbena: "; line.starts_with(signature))
      return "--dpdk: " + line.substr(signature.size()) + "; see DPDK's list of EAL parameters";
    if (line.starts_with("--")) return line;
    if (best.empty()) best = "--dpdk: " + line;
  }
  return best.empty() ? "--dpdk: the EAL exited instead of starting; check its arguments" : best;
}

// Only the EAL can validate its arguments. They are tried in a child process, because the EAL can
// be initialized only once and may exit the process.
void check_dpdk(const dpdk::Settings& settings, const std::filesystem::path& libraries) {
  const auto claims = dpdk::claim_port(settings);
  const dpdk::Module& module = dpdk::load_module(libraries);
  const os::Fd complaints{memfd_create("verbena-eal", MFD_CLOEXEC), "capture the EAL's messages"};
  const pid_t child = os::check(fork(), "start a process to try the EAL arguments");
  if (child == 0) run_probe(module, settings, complaints);

  int status = 0;
  os::check(waitpid(child, &status, 0), "wait for the EAL");
  if (!WIFEXITED(status) || WEXITSTATUS(status) != probe_passed)
    throw Error{EINVAL, "{}", best_complaint(complaints)};
}

}  // namespace

void preflight(const Config& config, const std::filesystem::path& libraries) {
  const Port port{config, host_interfaces()};
  if (config.dpdk) check_dpdk(*config.dpdk, libraries);
  if (!config.fabric_dir.empty()) config.home().check_writable();
  if (!config.counters.empty()) CounterReport::open(config.counters);
  if (!config.pcap.empty()) const capture::CaptureFile file{config.pcap};
}

}  // namespace verbena::tools

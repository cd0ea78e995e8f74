#include "link/dpdk/eal.hpp"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_log.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <string_view>

#include "base/error.hpp"
#include "link/dpdk/hugepages.hpp"
#include "os/thread.hpp"

namespace verbena::dpdk {
namespace {

// Holds the first error that DPDK has logged. DPDK has one log for the whole process, and its
// threads write to it until the process ends, so this is never destroyed.
struct Complaints {
  std::mutex mutex;
  std::string first;
};

Complaints& complaints() {
  static auto* const never_destroyed = new Complaints;
  return *never_destroyed;
}

ssize_t write_log(void* /*cookie*/, const char* text, std::size_t size) {
  const std::string_view message{text, size};
  // Messages that are less severe than errors arrive only if the user asked for them with
  // --log-level.
  if (rte_log_cur_msg_loglevel() > static_cast<int>(RTE_LOG_ERR))
    return static_cast<ssize_t>(std::fwrite(text, 1, size, stderr));
  std::scoped_lock lock{complaints().mutex};
  if (complaints().first.empty()) complaints().first = message.substr(0, message.find('\n'));
  return static_cast<ssize_t>(size);
}

void initialise(const std::vector<std::string>& arguments) {
  // Our defaults come first, so that the user's arguments override them. The strings are never
  // freed, because DPDK may keep pointers into them.
  static auto* const words =
      new std::vector<std::string>{"verbena", "--log-level=*:error", "--no-telemetry"};
  std::ranges::copy(memory_arguments(arguments), std::back_inserter(*words));
  std::ranges::copy(arguments, std::back_inserter(*words));
  std::vector<char*> argv;
  for (std::string& word : *words) argv.push_back(word.data());
  const int argc = static_cast<int>(argv.size());
  argv.push_back(nullptr);

  // rte_eal_init pins the calling thread, and DPDK's threads inherit that thread's signal mask. So
  // it runs in a temporary thread of ours.
  int used = 0;
  int code = 0;
  os::start_thread("verbena-eal", [&] {
    rte_openlog_stream(fopencookie(nullptr, "w", {.write = write_log}));
    used = rte_eal_init(argc, argv.data());
    code = rte_errno;
  }).join();

  if (used < 0) throw Error{ENODEV, "--dpdk: {}", take_error_message(rte_strerror(code))};
  if (used + 1 < argc)
    throw Error{EINVAL, "--dpdk: {:?} is not an EAL option; remove it", argv[used + 1]};
}

}  // namespace

std::uint16_t start_eal(const std::vector<std::string>& arguments) {
  try {
    initialise(arguments);
    const unsigned ports = rte_eth_dev_count_avail();
    if (ports == 0)
      throw Error{ENODEV, "--dpdk: no port came up ({}); check the -a or --vdev that names it",
                  take_error_message("no driver found one")};
    if (ports > 1)
      throw Error{EINVAL, "--dpdk: {} ports came up; choose one with -a, or add --no-pci", ports};
  } catch (...) {
    close_ports();
    throw;
  }
  take_error_message({});  // Discard the errors that were logged by drivers that found no device.
  return static_cast<std::uint16_t>(rte_eth_find_next(0));
}

void close_ports() {
  for (std::uint16_t port = 0; port < RTE_MAX_ETHPORTS; ++port)
    if (rte_eth_dev_is_valid_port(port)) rte_eth_dev_close(port);
}

void check(int result, std::string_view step) {
  if (result < 0)
    throw Error{ENODEV, "--dpdk: cannot {}: {}", step, take_error_message(rte_strerror(-result))};
}

std::string take_error_message(const std::string& otherwise) {
  std::scoped_lock lock{complaints().mutex};
  return complaints().first.empty() ? otherwise : std::exchange(complaints().first, {});
}

}  // namespace verbena::dpdk

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "abi/library.hpp"
#include "base/error.hpp"
#include "fabric/registry.hpp"
#include "link/shm/ring.hpp"
#include "link/udp/sockets.hpp"
#include "os/mapping.hpp"
#include "port/port.hpp"
#include "tools/environment.hpp"
#include "tools/preflight.hpp"
#include "tools/subcommand.hpp"
#include "wire/frame.hpp"

namespace verbena::tools {
namespace {

// The result of a check that did not fail. A check that fails throws an Error that says how to fix
// the problem.
struct Finding {
  std::string text;
  // False for a problem that only costs speed, or only affects features that the flags do not ask
  // for.
  bool is_fine = true;
};

// The settings that are being checked.
struct Setup {
  Options options;
  Config config = Config::parse(options);
};

std::optional<std::uint64_t> read_setting(const char* name) {
  std::uint64_t value = 0;
  return std::ifstream{fmt::format("/proc/sys/{}", name)} >> value ? std::optional{value}
                                                                   : std::nullopt;
}

Finding check_libibverbs(const Setup& /*setup*/) {
  const abi::Library& library = abi::Library::get();
  const abi::Layout& layout = library.layout();
  const bool is_range = layout.last_release != layout.first_release;
  return {fmt::format("{} has the layout of rdma-core {}{}", library.file(), layout.first_release,
                      is_range ? fmt::format(" to {}", layout.last_release) : "")};
}

Finding check_shared_memory(const Setup& setup) {
  constexpr std::size_t least = shm::least_ring_memory;
  const os::Mapping ring{os::create_sealed_memory("verbena-doctor", least, shm::ring_memory_size),
                         least, shm::ring_memory_size};
  if (!os::populate(ring.bytes().first(least), true))
    throw Error{ENOMEM, "there is no memory for a ring; free some, or raise the cgroup's limit"};
  const auto home = fabric::Home::of(setup.config.fabric, setup.config.fabric_dir);
  try {
    const fabric::Registry registry{home};
  } catch (const Error& error) {
    if (home.is_shared()) throw;
    throw Error{error.code(), "{}; mount a writable tmpfs with some free room on /dev/shm",
                error.what()};
  }
  return {fmt::format("rings can be made, and the registry in {:?} opens", home.folder())};
}

Finding check_ptrace(const Setup& /*setup*/) {
  std::array<std::byte, 2> bytes{};
  if (!os::guarded_copy(bytes.data(), Bytes{bytes}.last(1)))
    return {
        "process_vm_readv is forbidden, so on-demand MRs and --check fail; allow it in the "
        "seccomp profile, as with docker's --cap-add SYS_PTRACE",
        false};
  if (const auto scope = read_setting("kernel/yama/ptrace_scope").value_or(0); scope != 0)
    return {
        fmt::format("verbena needs nothing more, but Yama's scope {} keeps debuggers from "
                    "attaching; lift it with `sysctl kernel.yama.ptrace_scope=0`",
                    scope)};
  return {"a process may copy its own memory through the kernel"};
}

Finding check_socket_buffers(const Setup& /*setup*/) {
  constexpr std::uint64_t wanted = 4 << 20;
  const auto least = std::min(read_setting("net/core/rmem_max"), read_setting("net/core/wmem_max"));
  if (!least) return {"their limits cannot be read in this network namespace"};
  if (*least >= wanted) return {"their limits allow 4 MiB"};
  return {fmt::format("their limit is only {0} KiB, which slows --netdev on long paths and makes "
                      "UC and UD lose packets; raise that with "
                      "`sysctl net.core.rmem_max={1} net.core.wmem_max={1}`",
                      *least >> 10, wanted),
          false};
}

// Returns the owners of the sockets that are bound to the RoCEv2 UDP port. This reads /proc/net,
// because a trial bind would take packets away from a socket that is using the port.
std::vector<uid_t> holders_of_the_port() {
  std::vector<uid_t> users;
  for (const char* file : {"/proc/net/udp", "/proc/net/udp6"}) {
    std::ifstream table{file};
    for (std::string line; std::getline(table, line);) {
      std::istringstream row{line};
      std::array<std::string, 7> fields;
      uid_t user = 0;
      for (std::string& field : fields) row >> field;
      if (row >> user && fields[1].ends_with(fmt::format(":{:04X}", wire::roce_port)))
        users.push_back(user);
    }
  }
  return users;
}

Finding check_port(const Setup& setup) {
  if (!Port{setup.config, host_interfaces()}.is_active())
    throw Error{ENETDOWN, "{:?} has no carrier; plug it in, or bring its other end up",
                setup.config.netdev};
  const std::vector<uid_t> users = holders_of_the_port();
  if (users.empty()) return {"it is active, and UDP port 4791 is free"};
  return {fmt::format("a socket of user {} has UDP port 4791; unless it is this fabric's, --netdev "
                      "needs another address, or that program or the kernel's rdma_rxe gone",
                      users.front()),
          false};
}

// Many programs take GID 0 unless they are told otherwise. On a network it works only if the kernel
// lets a socket use that address.
Finding check_first_gid(const Setup& setup) {
  const Port port{setup.config, host_interfaces()};
  const wire::Gid& gid = port.gids().front().gid;
  if (setup.config.netdev.empty() || port.is_infiniband() ||
      udp::open_prober(setup.config.netdev, gid))
    return {fmt::format("it is {}", gid.to_string())};
  return {fmt::format("{} cannot reach other hosts, as {:?} has no usable link-local IPv6 address; "
                      "add one, or give programs GID 1, as with -g 1",
                      gid.to_string(), setup.config.netdev),
          false};
}

Finding check_dpdk(const Setup& setup) {
  if (setup.config.dpdk) {
    preflight(setup.config, library_folder());
    return {"it starts, and finds the port"};
  }
  try {
    dpdk::load_module(library_folder());
    return {"the link loads; give --dpdk and --addr to try a port"};
  } catch (const Error& error) {
    return {error.what(), false};
  }
}

Finding check_transfer(const Setup& setup) {
  const os::Fd output{memfd_create("verbena-doctor", MFD_CLOEXEC), "capture a program's output"};
  const pid_t child = os::check(fork(), "start a transfer");
  if (child == 0) {
    dup2(output.get(), STDERR_FILENO);
    try {
      exec_with_device({library_folder() / "verbena-transfer"}, setup.options);
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}\n", error.what());
    }
    _exit(1);
  }
  int status = 0;
  os::check(waitpid(child, &status, 0), "wait for the transfer");

  std::string first_line;
  std::getline(std::ifstream{fmt::format("/proc/self/fd/{}", output.get())}, first_line);
  if (status == 0) return {"an RDMA WRITE of 1 MiB has arrived intact"};
  throw Error{EIO, "{}", first_line.empty() ? "it has crashed; please report that" : first_line};
}

}  // namespace

int doctor(Arguments arguments) {
  const auto request =
      parse_request(arguments, "Checks that this machine can run verbena with these flags.");
  if (!request) return 0;
  if (!request->command.empty())
    throw Error{EINVAL, "`verbena doctor` takes only flags, and not {:?}",
                request->command.front()};
  const Setup setup{request->options};

  int status = 0;
  for (const auto& [topic, check] : {std::pair{"libibverbs", &check_libibverbs},
                                     {"shared memory", check_shared_memory},
                                     {"ptrace", check_ptrace},
                                     {"socket buffers", check_socket_buffers},
                                     {"port", check_port},
                                     {"GID 0", check_first_gid},
                                     {"DPDK", check_dpdk},
                                     {"transfer", check_transfer}}) {
    try {
      const Finding finding = check(setup);
      fmt::print("{:<5} {:<15} {}\n", finding.is_fine ? "ok" : "note", topic, finding.text);
    } catch (const std::exception& error) {
      fmt::print("{:<5} {:<15} {}\n", "FAIL", topic, error.what());
      status = 1;
    }
    // Flush before the next check forks, or the child could print the buffered text again.
    os::check(std::fflush(stdout), "write the findings");
  }
  return status;
}

}  // namespace verbena::tools

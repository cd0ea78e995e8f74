#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <set>

#include "base/error.hpp"
#include "base/registration.hpp"
#include "link/dpdk/module.hpp"
#include "os/thread.hpp"

namespace verbena::dpdk {
namespace {

std::set<int> numbers_in(const char* folder) {
  std::set<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator{folder})
    numbers.insert(std::stoi(entry.path().filename()));
  return numbers;
}

// The directory listing includes the descriptor that was used to read it, so closed descriptors are
// filtered out.
std::set<int> open_descriptors() {
  std::set<int> fds = numbers_in("/proc/thread-self/fd");
  std::erase_if(fds, [](int fd) { return fcntl(fd, F_GETFD) < 0; });
  return fds;
}

bool is_dpdks(int thread) {
  std::string name;
  std::ifstream{fmt::format("/proc/self/task/{}/comm", thread)} >> name;
  return name.starts_with("dpdk-") || name.starts_with("eal-") || name.starts_with("rte");
}

// Opens placeholders on whichever of descriptors 0, 1 and 2 the program has closed, so that DPDK
// cannot get those numbers while the Registrations live.
std::vector<Registration> fill_closed_stdio() {
  std::vector<Registration> placeholders;
  for (int fd = 0; fd >= 0 && fd <= STDERR_FILENO;)
    if (fd = open("/", O_PATH | O_CLOEXEC); fd >= 0) placeholders.emplace_back([fd] { close(fd); });
  return placeholders;
}

}  // namespace

const Module& load_module(const std::filesystem::path& directory) {
  void* library = dlopen((directory / "libverbena-dpdk.so").c_str(), RTLD_NOW);
  const void* module = library ? dlsym(library, "verbena_dpdk_module") : nullptr;
  if (!module)
    throw Error{ENODEV,
                "--dpdk: cannot load the DPDK link ({}); install verbena-dpdk, or build with DPDK, "
                "as the tarball has none",
                dlerror()};  // NOLINT(concurrency-mt-unsafe): it is per thread in glibc.
  return *static_cast<const Module*>(module);
}

std::unique_ptr<ether::Nic> open_as_guest(const std::filesystem::path& directory,
                                          const Settings& settings) {
  const std::vector<Registration> placeholders = fill_closed_stdio();
  const std::set<int> old_threads = numbers_in("/proc/self/task");
  const std::set<int> old_fds = open_descriptors();
  std::unique_ptr<ether::Nic> nic;
  os::on_own_stack("verbena-dpdk", [&] { nic = load_module(directory).open(settings); });

  for (const int thread : numbers_in("/proc/self/task"))
    if (!old_threads.contains(thread) && is_dpdks(thread)) ++os::own_threads;
  // Adopt the new descriptors only if the program has no other thread, which might have opened some
  // of them.
  if (old_threads.size() == 1)
    for (const int fd : open_descriptors())
      if (!old_fds.contains(fd)) os::Fd::adopt(fd);
  return nic;
}

}  // namespace verbena::dpdk

#pragma once

#include <unistd.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "engine/engine.hpp"
#include "mappings/mapping_watch.hpp"
#include "process/descriptor.hpp"
#include "process/last_thread.hpp"
#include "process/verb_faults.hpp"
#include "shim/hooks.hpp"
#include "sysfs/device.hpp"

namespace verbena::provider {

// Owns all of verbena's state in one process.
//
// A forked child abandons its parent's Process without touching it, because the threads that held
// its locks do not exist in the child, and creates a new one on first use. Objects that the child
// has inherited are recognized by their older `generation`.
class Process {
 public:
  // Connects the provider to the shim. Called once, when the provider is loaded.
  static void attach(const shim::Hooks& hooks);
  // The Process is created on first use, which is when the settings are read. It is never
  // destroyed, because the program's threads may still be running after static destructors.
  static Process& get();
  static void on_exit();
  // For a destroy verb that cannot run, because a signal handler has interrupted another verb.
  [[gnu::cold]] static void on_skipped_destroy();
  static void on_main_exit();
  // The number of forks between the process that loaded the provider and this one.
  static unsigned generation() { return forks; }

  const Config& config() const { return config_; }
  // Returns the engine, starting it if needed. All open contexts share one engine, which is
  // destroyed when the last of them is closed.
  std::shared_ptr<Engine> engine();
  // Like `engine`, but also keeps the engine running until the process exits.
  Engine& permanent_engine();
  // These three never start an engine. `running_engine` returns null if there is none.
  std::shared_ptr<Engine> running_engine();
  Port port();
  void wait_for_lanes();

  // What sysfs and RDMA netlink show. These start no engine either.
  const sysfs::Source& source() const { return source_; }
  std::vector<ProcessResources> resources();

  MappingWatch& mappings() { return mappings_; }

  // Counts a call of the verb, and throws a Refusal if --fault says that this call must fail.
  void fail_if_asked(std::string_view verb, int usual_error);

  // Makes the shim forward calls on `fd` to `descriptor`, until the program closes `fd`.
  void claim(int fd, shim::Role role, std::shared_ptr<Descriptor> descriptor);
  // Returns the Descriptor for `fd`, or null if there is none or it is not a `Kind`.
  template <class Kind>
  std::shared_ptr<Kind> try_find(int fd) {
    std::scoped_lock lock{descriptors_mutex_};
    const auto found = descriptors_.find(fd);
    return found != descriptors_.end() ? std::dynamic_pointer_cast<Kind>(found->second) : nullptr;
  }
  // Throws a Refusal where `try_find` returns null.
  template <class Kind = Descriptor>
  std::shared_ptr<Kind> find(int fd) {
    auto kind = try_find<Kind>(fd);
    require(kind != nullptr, "no such descriptor", EBADF);
    return kind;
  }
  void on_duplicate(int original, int copy);
  void on_close(int fd);

  // Held while a forked child re-creates a context or PD that it has inherited.
  std::recursive_mutex& inheritance_mutex() { return inheritance_mutex_; }

 private:
  explicit Process(Config config);
  static void on_fork();
  // Calls `use` with the running engine, which then lives until the process ends. A signal handler
  // that has interrupted a verb cannot wait for `engine_mutex_`, and does nothing if it is taken.
  static void with_final_engine(void (*use)(Engine& engine, bool is_in_handler));
  template <class Ask>
  auto ask_fabric(Ask ask);
  DeviceCounters counters();

  // This needs no lock: only a forked child changes it, while it still has a single thread.
  static inline unsigned forks = 0;

  const Config config_;
  VerbFaults verb_faults_{config_.faults.verbs};
  std::atomic<pid_t> engine_pid_{0};  // The process that has started the engine.
  const sysfs::Source source_{config_, [this] { return port(); }, [this] { return counters(); }};

  MappingWatch mappings_;

  std::mutex engine_mutex_;
  std::optional<LastThreadWatch> last_thread_;  // Created with the first engine.
  std::weak_ptr<Engine> engine_;
  std::shared_ptr<Engine> permanent_engine_;

  std::mutex descriptors_mutex_;
  std::map<int, std::shared_ptr<Descriptor>> descriptors_;
  std::recursive_mutex inheritance_mutex_;
};

inline void fail_if_asked(const char* verb, int usual_error) {
  if (VerbFaults::are_on.load(std::memory_order_relaxed)) [[unlikely]]
    Process::get().fail_if_asked(verb, usual_error);
}

// Returns the directory that contains the provider's shared library.
std::filesystem::path own_folder();

}  // namespace verbena::provider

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

namespace verbena::provider {

// All that verbena keeps in a process hangs from this one object.
//
// A forked child abandons it untouched, since the threads that held its locks are not there, and
// makes another on first use. Whatever is older than the child tells so by its generation.
class Process {
 public:
  // Called once, as the provider is loaded.
  static void attach(const shim::Hooks& hooks);
  // Made on first use, when it reads the settings. Never destroyed, as the program's threads may
  // outlive any destructor.
  static Process& get();
  static void on_exit();
  static void on_main_exit();
  // How many forks lie between this process and the one that loaded us.
  static unsigned generation() { return forks; }

  const Config& config() const { return config_; }
  // Open contexts share one engine, which ends with the last of them.
  std::shared_ptr<Engine> engine();
  // The same, but it now stays until the process ends.
  Engine& lasting_engine();
  // These start no engine.
  std::shared_ptr<Engine> running_engine();
  Port port();
  void wait_for_lanes();

  MappingWatch& mappings() { return mappings_; }

  // Counts a call of the verb, and throws a Refusal if --fault has it fail.
  void fail_if_asked(std::string_view verb, int usual_error);

  // Has the shim bring the calls on `fd` to `descriptor`, until the program closes it.
  void claim(int fd, shim::Role role, std::shared_ptr<Descriptor> descriptor);
  // Throws a Refusal if `fd` is not of that kind.
  template <class Kind = Descriptor>
  std::shared_ptr<Kind> find(int fd) {
    std::scoped_lock lock{descriptors_mutex_};
    const auto found = descriptors_.find(fd);
    auto kind =
        found != descriptors_.end() ? std::dynamic_pointer_cast<Kind>(found->second) : nullptr;
    require(kind != nullptr, "no such descriptor", EBADF);
    return kind;
  }
  void on_duplicate(int original, int copy);
  void on_close(int fd);

  // For the few steps that bring a parent's object over to the child.
  std::recursive_mutex& inheritance_mutex() { return inheritance_mutex_; }

 private:
  explicit Process(Config config);
  static void on_fork();

  // Only a child changes it, before it has a second thread.
  static inline unsigned forks = 0;

  const Config config_;
  VerbFaults verb_faults_{config_.faults.verbs};
  const pid_t pid_ = getpid();

  MappingWatch mappings_;

  std::mutex engine_mutex_;
  std::optional<LastThreadWatch> last_thread_;  // From the first engine on.
  std::weak_ptr<Engine> engine_;
  std::shared_ptr<Engine> lasting_engine_;

  std::mutex descriptors_mutex_;
  std::map<int, std::shared_ptr<Descriptor>> descriptors_;
  std::recursive_mutex inheritance_mutex_;
};

inline void fail_if_asked(const char* verb, int usual_error) {
  if (VerbFaults::are_on.load(std::memory_order_relaxed)) [[unlikely]]
    Process::get().fail_if_asked(verb, usual_error);
}

// The folder of the provider's library.
std::filesystem::path own_folder();

}  // namespace verbena::provider

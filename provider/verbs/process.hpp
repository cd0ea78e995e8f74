#pragma once

#include <unistd.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "engine/engine.hpp"
#include "engine/event_queue.hpp"
#include "shim/hooks.hpp"

namespace verbena::provider {

// All that verbena keeps in a process hangs from this one object.
class Process {
 public:
  // Made on first use, when it reads the settings and attaches to the shim. Never destroyed, as the
  // program's threads may outlive any destructor.
  static Process& get();
  static void on_exit();

  // True in a child that was forked after the engine began. Its objects are then the parent's, and
  // their locks may be held for ever.
  bool has_inherited_engine() const { return engine_owner_ != getpid(); }

  // Open contexts share one engine, which ends with the last of them.
  std::shared_ptr<Engine> engine();
  // Starts no engine.
  Port port();

  // The program's descriptor for a queue of events.
  struct Channel {
    enum class Kind : std::uint8_t { completion, async };
    std::shared_ptr<EventQueue> queue;
    Kind kind{};
  };
  os::Fd open_channel(const Channel& channel);
  // Throws a Refusal if `fd` is no channel.
  Channel find_channel(int fd);
  void on_close(int fd);

  void claim(int fd, shim::Role role) const;

 private:
  Process();

  const Config config_;
  const shim::Claim claim_;

  std::mutex engine_mutex_;
  std::weak_ptr<Engine> engine_;
  std::atomic<pid_t> engine_owner_{0};
  std::shared_ptr<Engine> lasting_engine_;  // DPDK cannot start twice, so its engine stays.

  std::mutex channels_mutex_;
  std::map<int, Channel> channels_;
};

}  // namespace verbena::provider

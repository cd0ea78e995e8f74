#include "verbs/process.hpp"

#include <dlfcn.h>

#include <atomic>

#include "base/error.hpp"
#include "verbs/shim_hooks.hpp"

namespace verbena::provider {
namespace {

constinit std::atomic<Process*> the_process{nullptr};

shim::Claim attach_to_shim() {
  const auto attach = reinterpret_cast<decltype(&shim::verbena_shim_attach)>(
      dlsym(RTLD_DEFAULT, "verbena_shim_attach"));
  if (!attach) throw Error{ENODEV, "the shim is not in LD_PRELOAD; start with `verbena run`"};
  return attach(&shim_hooks);
}

std::filesystem::path own_folder() {
  Dl_info self{};
  dladdr(&the_process, &self);
  return std::filesystem::path{self.dli_fname}.parent_path();
}

}  // namespace

Process::Process()
    : config_{Config::parse(Options::from_environment())}, claim_{attach_to_shim()} {}

// The first call comes from libibverbs' scan for devices, which holds a lock of its own.
Process& Process::get() {
  if (!the_process) the_process = new Process;
  return *the_process;
}

// A forked child runs this too, and must leave its parent's engine alone.
void Process::on_exit() {
  Process* process = the_process;
  if (!process || process->has_inherited_engine()) return;
  std::scoped_lock lock{process->engine_mutex_};
  if (const auto engine = process->engine_.lock()) engine->on_exit();
}

std::shared_ptr<Engine> Process::engine() {
  std::scoped_lock lock{engine_mutex_};
  std::shared_ptr<Engine> engine = engine_.lock();
  if (!engine) {
    engine_ = engine = std::make_shared<Engine>(config_, own_folder());
    engine_owner_ = getpid();
  }
  if (config_.dpdk) lasting_engine_ = engine;
  return engine;
}

Port Process::port() {
  std::scoped_lock lock{engine_mutex_};
  const auto engine = engine_.lock();
  return engine && !has_inherited_engine() ? *engine->port().current()
                                           : Port{config_, host_interfaces()};
}

os::Fd Process::open_channel(const Channel& channel) {
  os::Fd fd = channel.queue->share_descriptor();
  claim(fd.get(), shim::Role::events);
  std::scoped_lock lock{channels_mutex_};
  channels_[fd.get()] = channel;
  return fd;
}

Process::Channel Process::find_channel(int fd) {
  std::scoped_lock lock{channels_mutex_};
  const auto found = channels_.find(fd);
  require(found != channels_.end(), "no such event channel", EBADF);
  return found->second;
}

void Process::on_close(int fd) {
  std::scoped_lock lock{channels_mutex_};
  channels_.erase(fd);
}

void Process::claim(int fd, shim::Role role) const {
  if (!claim_(fd, role)) throw Error{EMFILE, "descriptor {} is too high; close some files", fd};
}

}  // namespace verbena::provider

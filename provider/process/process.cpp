#include "process/process.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include "base/error.hpp"
#include "os/call_scope.hpp"
#include "os/uncancellable.hpp"
#include "progress/linux_platform.hpp"

namespace verbena::provider {
namespace {

constinit const shim::Services* the_shim = nullptr;
constinit std::atomic<Process*> the_process{nullptr};
constinit const Process* the_ancestor = nullptr;

}  // namespace

std::filesystem::path own_folder() {
  Dl_info self{};
  dladdr(&the_process, &self);
  return std::filesystem::path{self.dli_fname}.parent_path();
}

void Process::attach(const shim::Hooks& hooks) {
  const auto attach = reinterpret_cast<decltype(&shim::verbena_shim_attach)>(
      dlsym(RTLD_DEFAULT, "verbena_shim_attach"));
  if (!attach) throw Error{ENODEV, "the shim is not in LD_PRELOAD; start with `verbena run`"};
  if (const int error = pthread_atfork(nullptr, nullptr, on_fork))
    throw Error{error, "cannot register a fork handler"};
  the_shim = attach(&hooks);
}

// A forked child copies its parent's settings, even if it has changed its environment since.
Process& Process::get() {
  Process* process = the_process;
  if (process) return *process;
  std::unique_ptr<Process> made{
      new Process{the_ancestor ? the_ancestor->config_
                               : Config::parse(Options::from_environment(the_shim->setting))}};
  os::set_log_level(made->config_.log_level);
  return the_process.compare_exchange_strong(process, made.get()) ? *made.release() : *process;
}

Process::Process(Config config) : config_{std::move(config)}, mappings_{*the_shim} {}

void Process::on_fork() {
  ++forks;
  if (const Process* parent = the_process.exchange(nullptr)) the_ancestor = parent;
  the_shim->on_fork();
  os::Fd::close_all();
}

// A child that was created without running the pthread_atfork handlers still sees its parent's
// Process. It must not touch the engine, hence the PID check.
void Process::with_final_engine(void (*use)(Engine& engine, bool is_in_handler)) {
  Process* process = the_process;
  if (!process || process->engine_pid_ != getpid()) return;
  const bool is_in_handler = os::CallScope::is_open();
  const os::CallScope scope;
  const os::Uncancellable uncancellable;
  std::unique_lock lock{process->engine_mutex_, std::defer_lock};
  if (!is_in_handler)
    lock.lock();
  else if (!lock.try_lock())
    return;
  // Keep a reference, so that the engine is not destroyed here even if other threads close their
  // contexts meanwhile.
  if (const auto& engine = process->permanent_engine_ = process->engine_.lock())
    use(*engine, is_in_handler);
}

void Process::on_exit() {
  with_final_engine([](Engine& engine, bool is_in_handler) {
    is_in_handler ? engine.on_interrupted_exit() : engine.on_exit();
  });
}

// The program may free the object's buffers next, so packets must no longer land in them.
void Process::on_skipped_destroy() {
  with_final_engine([](Engine& engine, bool /*is_in_handler*/) { engine.halt(); });
}

void Process::on_main_exit() {
  Process* process = the_process;
  if (!process) return;
  std::scoped_lock lock{process->engine_mutex_};
  if (process->last_thread_) process->last_thread_->start();
}

std::shared_ptr<Engine> Process::engine() {
  std::scoped_lock lock{engine_mutex_};
  std::shared_ptr<Engine> engine = engine_.lock();
  if (engine) return engine;
  engine_pid_ = getpid();
  if (!last_thread_) last_thread_.emplace();
  if (the_shim->has_main_exited()) last_thread_->start();
  engine_ = engine = std::make_shared<Engine>(
      config_, own_folder(), std::make_unique<LinuxPlatform>(the_shim->first_cores), &mappings_);
  the_shim->watch_mappings();
  if (config_.dpdk) permanent_engine_ = engine;  // DPDK cannot be initialized twice.
  return engine;
}

Engine& Process::permanent_engine() {
  std::shared_ptr<Engine> running = engine();
  std::scoped_lock lock{engine_mutex_};
  return *(permanent_engine_ = std::move(running));
}

Port Process::port() {
  // Take no lock with DPDK: its drivers may query the port while the engine is starting.
  if (config_.dpdk) return {config_, {}};
  std::scoped_lock lock{engine_mutex_};
  const auto engine = engine_.lock();
  return engine ? *engine->port().current() : Port{config_, host_interfaces()};
}

// A process that has no engine joins the fabric just for the query.
template <class Ask>
auto Process::ask_fabric(Ask ask) {
  if (const auto engine = running_engine()) return ask(engine->registry());
  return ask(fabric::Registry{config_.home()});
}

DeviceCounters Process::counters() { return ask_fabric(fabric_counters); }
std::vector<ProcessResources> Process::resources() { return ask_fabric(fabric_resources); }

void Process::wait_for_lanes() {
  std::scoped_lock lock{engine_mutex_};
  if (const auto engine = engine_.lock()) engine->wait_for_lanes();
}

std::shared_ptr<Engine> Process::running_engine() {
  std::scoped_lock lock{engine_mutex_};
  return engine_.lock();
}

void Process::fail_if_asked(std::string_view verb, int usual_error) {
  const int error = verb_faults_.judge(verb, usual_error);
  if (error == 0) return;
  std::scoped_lock lock{engine_mutex_};
  if (const auto engine = engine_.lock()) engine->count_failed_verb();
  throw Refusal{error, "--fault has failed the verb"};
}

void Process::claim(int fd, shim::Role role, std::shared_ptr<Descriptor> descriptor) {
  std::scoped_lock lock{descriptors_mutex_};
  descriptors_[fd].swap(descriptor);
  if (the_shim->claim(fd, role)) return;
  descriptors_[fd].swap(descriptor);
  throw Error{EMFILE, "descriptor {} is too high; close some files", fd};
}

void Process::on_duplicate(int original, int copy) {
  std::shared_ptr<Descriptor> replaced;  // Destroyed without the lock.
  std::scoped_lock lock{descriptors_mutex_};
  if (const auto found = descriptors_.find(original); found != descriptors_.end())
    replaced = std::exchange(descriptors_[copy], found->second);
}

void Process::on_close(int fd) {
  decltype(descriptors_)::node_type closed;  // Destroyed without the lock.
  std::scoped_lock lock{descriptors_mutex_};
  closed = descriptors_.extract(fd);
}

}  // namespace verbena::provider

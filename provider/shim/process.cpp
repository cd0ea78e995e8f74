// Records facts from the start of the process that the provider, which is loaded later, will need.

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "shim/interpose.hpp"

namespace verbena::shim {
namespace {

constinit std::array<char*, 64> first_settings{};  // Each is NAME=VALUE.
constinit cpu_set_t first_cores{};
constinit pthread_key_t main_thread_key{};
constinit std::atomic<bool> main_has_exited{false};

// Copies the VERBENA_* variables, because programs that set their process title overwrite the
// original environment.
void copy_settings() {
  auto* copy = first_settings.begin();
  for (char** entry = environ; entry && *entry && copy != first_settings.end(); ++entry)
    if (std::strstr(*entry, "VERBENA_") == *entry) *copy++ = strdup(*entry);
}

// Falls back to the copied variables only if the program has cleared its environment. `verbena run`
// always sets RDMAV_DRIVERS, so while that is still set, a missing variable was unset on purpose.
char* setting(const char* name) {
  if (char* value = secure_getenv(name); value || secure_getenv("RDMAV_DRIVERS")) return value;
  const size_t length = std::strlen(name);
  for (char* entry : first_settings)
    if (entry && std::strncmp(entry, name, length) == 0 && entry[length] == '=')
      return entry + length + 1;
  return nullptr;
}

// Arranges for `on_main_exit` to run, as the key's destructor, if this thread calls pthread_exit.
// It does not run if the thread calls exit.
void mark_main_thread() {
  main_has_exited = false;
  pthread_setspecific(main_thread_key, &main_thread_key);
}

void on_main_exit(void* /*value*/) {
  main_has_exited = true;
  if (hooks) call(&Hooks::on_main_exit);
}

void on_fork() {
  are_mappings_watched = false;
  watch_heap(HeapWatch::off);
  registered.clear();
  drop_inherited_descriptors();
}

void note_cores() { sched_getaffinity(0, sizeof first_cores, &first_cores); }

[[gnu::constructor]] void on_start() {
  note_cores();
  pthread_atfork(nullptr, nullptr, note_cores);
  if (secure_getenv("RDMAV_DRIVERS")) copy_settings();
  if (pthread_key_create(&main_thread_key, on_main_exit) != 0) return;
  mark_main_thread();
  pthread_atfork(nullptr, nullptr, mark_main_thread);
}

}  // namespace

const Services* verbena_shim_attach(const Hooks* provider) {
  static constexpr Services services{
      claim,      on_fork,     [] { are_mappings_watched = true; },   watch_heap,
      registered, first_cores, [] { return main_has_exited.load(); }, setting};
  hook_sanitizer();
  hooks = provider;
  return &services;
}

}  // namespace verbena::shim

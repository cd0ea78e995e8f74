#pragma once

#include <dlfcn.h>
#include <fcntl.h>

#include <atomic>

#include "os/uncancellable.hpp"
#include "shim/hooks.hpp"

#define VERBENA_INTERPOSE extern "C" [[gnu::visibility("default")]]
#define VERBENA_ALIAS(alias, name) asm(".globl " #alias "\n.set " #alias ", " #name)
// Exports `name64` as an alias of `name`. On a 64-bit system a function and its large-file variant
// are identical.
#define VERBENA_ALIAS_64(name) VERBENA_ALIAS(name##64, name)
static_assert(sizeof(void*) == 8);

namespace verbena::shim {

// Null until the provider attaches.
inline std::atomic<const Hooks*> hooks{nullptr};

// Calls a hook with cancellation disabled, because a thread that was cancelled inside the provider
// would leave its work half done.
template <class Hook, class... Args>
auto call(Hook Hooks::*hook, Args&&... args) {
  const os::Uncancellable uncancellable;
  return (hooks.load()->*hook)(args...);
}

// descriptors.cpp
bool claim(int fd, Role role);
void drop_inherited_descriptors();
Role role_of(int fd);
// Clears the role of a descriptor that is about to be closed, and tells the provider.
void disown(int fd);

// files.cpp
inline bool needs_mode(int flags) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
}
// Called before a descriptor with Role::attribute is read. Returns false if it has lost that role.
bool refresh_attribute(int fd, bool is_at_start);

// Runs a send or a receive on a descriptor with Role::netlink, and then lets the provider answer.
// Verbs use that socket, so it is no cancellation point.
template <class Transfer>
ssize_t on_netlink(int fd, Transfer transfer) {
  const os::Uncancellable uncancellable;
  const ssize_t result = transfer();
  if (result >= 0) call(&Hooks::serve_netlink, fd);
  return result;
}

// mappings.cpp
inline constinit std::atomic<bool> are_mappings_watched{false};

// heap.cpp
inline constinit RangeFilter registered;
void hook_sanitizer();
void watch_heap(HeapWatch watch);

// Runs `step`, which changes a mapping and returns the outcome. Notifies the provider before and
// after.
template <class Step>
void change_mapping(MappingChange change, Step step) {
  const bool is_told = are_mappings_watched && change.pages.start < change.pages.end &&
                       call(&Hooks::before_change, change);
  const MappingChange::Outcome outcome = step();
  if (is_told) call(&Hooks::after_change, change, outcome);
}

// Returns the base address of the library that has this function or variable.
const void* library_of(auto* symbol) {
  Dl_info place{};
  dladdr(reinterpret_cast<const void*>(symbol), &place);
  return place.dli_fbase;
}

// Calls the real function that one of ours interposes. The function is looked up on first use,
// because another library's constructor may call it before our constructors have run.
template <class Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_{name} {}

  Function* get() {
    Function* function = function_.load(std::memory_order_relaxed);
    if (function) return function;
    function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
    function_.store(function, std::memory_order_relaxed);
    return function;
  }

  template <class... Args>
  auto operator()(Args... args) {
    return get()(args...);
  }

 private:
  const char* name_;
  std::atomic<Function*> function_{nullptr};
};

inline constinit Next<long(long, ...)> next_syscall{"syscall"};

}  // namespace verbena::shim

#pragma once

#include <dlfcn.h>

#include <atomic>

#include "shim/hooks.hpp"

#define VERBENA_INTERPOSE extern "C" [[gnu::visibility("default")]]

namespace verbena::shim {

// Null until the provider attaches.
inline std::atomic<const Hooks*> hooks{nullptr};

// The function that ours hides. It is looked up on first use, since another library's constructor
// may call before ours has run.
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

}  // namespace verbena::shim

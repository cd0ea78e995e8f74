#include "check/stack_trace.hpp"

#include <backtrace.h>
#include <boost/core/demangle.hpp>
#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>

#include <array>
#include <string_view>

#include "os/thread.hpp"

namespace verbena::check {
namespace {

void ignore_error(void* /*data*/, const char* /*message*/, int /*code*/) {}

backtrace_state* debug_information() {
  static backtrace_state* const state = backtrace_create_state(nullptr, 1, ignore_error, nullptr);
  return state;
}

// Returns the function, file and line of an address. Inlining can give one address several lines.
std::string source_lines(std::uintptr_t address) {
  const auto add = [](void* data, std::uintptr_t, const char* file, int line,
                      const char* function) {
    if (file && function)
      *static_cast<std::string*>(data) +=
          fmt::format("    {} at {}:{}\n", boost::core::demangle(function), file, line);
    return 0;
  };
  std::string lines;
  backtrace_pcinfo(debug_information(), address, add, ignore_error, &lines);
  return lines;
}

std::string symbol_at(std::uintptr_t address) {
  const auto keep = [](void* data, std::uintptr_t, const char* name, std::uintptr_t,
                       std::uintptr_t) {
    if (name) *static_cast<std::string*>(data) = boost::core::demangle(name);
  };
  std::string name = "?";
  backtrace_syminfo(debug_information(), address, keep, ignore_error, &name);
  return name;
}

}  // namespace

StackTrace StackTrace::here() {
  std::array<void*, 20> frames{};
  StackTrace trace;
  trace.addresses_.assign(frames.begin(), frames.begin() + backtrace(frames.data(), frames.size()));
  return trace;
}

std::string StackTrace::to_string() const {
  std::string text;
  for (void* frame : addresses_) {
    Dl_info module{.dli_fname = "?"};
    dladdr(frame, &module);
    const std::string_view path = module.dli_fname;
    const std::string_view file = path.substr(path.rfind('/') + 1);
    if (file.starts_with("libverbena") || file.starts_with("libibverbs")) continue;
    // Stop at libc's start-up frames, which only started the thread.
    if (file.starts_with("libc.so") && !text.empty()) break;

    // A frame holds a return address, so the call instruction is just before it.
    const auto call = reinterpret_cast<std::uintptr_t>(frame) - 1;
    const std::uintptr_t offset = call - reinterpret_cast<std::uintptr_t>(module.dli_fbase);
    os::on_own_stack("verbena-symbols", [&] {
      const std::string lines = source_lines(call);
      text += !lines.empty() ? lines
                             : fmt::format("    {} in {}+{:#x}\n", symbol_at(call), file, offset);
    });
  }
  return text;
}

}  // namespace verbena::check

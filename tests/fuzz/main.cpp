// All libFuzzer targets in one program:  fuzz --target=NAME [libFuzzer's flags]

#include <map>
#include <string>

#include "fuzz/fuzz.hpp"

namespace {

void (*target)(verbena::fuzz::Input&) = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter): libFuzzer's.
// Clang links libFuzzer's libstdc++ before ASan's runtime. libstdc++ defines no malloc, so the
// order is harmless.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace verbena::fuzz;
  const std::map<std::string, void (*)(Input&)> targets{{"--target=packets", packets},
                                                        {"--target=transport", transport},
                                                        {"--target=cm_messages", cm_messages},
                                                        {"--target=commands", commands},
                                                        {"--target=shared_memory", shared_memory}};
  for (const char* word : std::span{*argv, static_cast<std::size_t>(*argc)})
    if (const auto found = targets.find(word); found != targets.end()) target = found->second;
  if (target) return 0;
  for (const auto& [flag, unused] : targets)
    (void)std::fprintf(stderr, "choose %s\n", flag.c_str());
  std::_Exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  verbena::fuzz::Input input{data, size};
  target(input);
  return 0;
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)

#include <dlfcn.h>

#include "base/error.hpp"
#include "link/dpdk/module.hpp"

namespace verbena::dpdk {

const Module& load_module(const std::filesystem::path& directory) {
  void* library = dlopen((directory / "libverbena-dpdk.so").c_str(), RTLD_NOW);
  const void* module = library ? dlsym(library, "verbena_dpdk_module") : nullptr;
  if (!module)
    throw Error{ENODEV,
                "--dpdk: cannot load the DPDK link ({}); install verbena-dpdk, or build with DPDK",
                dlerror()};  // NOLINT(concurrency-mt-unsafe): it is per thread in glibc.
  return *static_cast<const Module*>(module);
}

}  // namespace verbena::dpdk

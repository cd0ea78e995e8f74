// The provider's entry point. The shim loads this library when a program first looks for a device.

#include "verbs/driver.hpp"

#include <array>
#include <new>

#include "abi/driver.hpp"
#include "abi/library.hpp"
#include "os/call_scope.hpp"
#include "os/uncancellable.hpp"
#include "process/boundary.hpp"
#include "process/process.hpp"
#include "verbs/context.hpp"
#include "verbs/shim_hooks.hpp"

namespace verbena::provider {
namespace {

constexpr std::array match_table{
    abi::MatchEntry{.driver_id = sysfs::driver_id, .kind = abi::MatchEntry::by_driver_id},
    abi::MatchEntry{.modalias = sysfs::modalias, .kind = abi::MatchEntry::by_modalias},
    abi::MatchEntry{},
};

constexpr abi::Driver driver{
    .name = "verbena",
    .min_kernel_abi = sysfs::uverbs_abi,
    .max_kernel_abi = sysfs::uverbs_abi,
    .match_table = match_table.data(),
    .alloc_context =
        [](ibv_device* device, int command_fd, void* /*private_data*/) {
          const os::CallScope scope;
          const os::Uncancellable uncancellable;
          return or_null([&] { return Context::open(device, command_fd); });
        },
    .alloc_device = [](abi::SysfsDevice* /*sysfs*/) { return new (std::nothrow) abi::Device{}; },
    .uninit_device = [](abi::Device* device) { delete device; },
};

[[gnu::constructor]] void on_load() {
  or_errno([] { Process::attach(shim_hooks); });
}

[[gnu::destructor]] void on_exit() {
  if (check::is_on && !os::CallScope::is_open()) or_errno([] { check::Checker::get().on_exit(); });
  Process::on_exit();
}

}  // namespace

// If the layout is unknown this logs why, and libibverbs lists no verbena device.
void register_with_libibverbs() {
  if (!abi::Library::is_loaded()) return;
  [[maybe_unused]] static const int once = or_errno([] { abi::register_driver(driver); });
}

}  // namespace verbena::provider

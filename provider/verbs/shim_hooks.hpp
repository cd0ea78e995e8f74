#pragma once

#include "shim/hooks.hpp"

namespace verbena::provider {

// The provider's handlers for the calls that libibverbs and librdmacm would make to the kernel.
extern const shim::Hooks shim_hooks;

}  // namespace verbena::provider

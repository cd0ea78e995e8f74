#pragma once

#include "shim/hooks.hpp"

namespace verbena::provider {

// Our answers to the calls with which libibverbs and librdmacm ask for a kernel.
extern const shim::Hooks shim_hooks;

}  // namespace verbena::provider

#pragma once

// What base/sync.hpp includes when the engine is compiled for the explorer.

#include "explorer/sync.hpp"

namespace verbena {
using explorer::Sync;
}

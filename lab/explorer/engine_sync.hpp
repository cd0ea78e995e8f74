#pragma once

// base/sync.hpp includes this header when the engine is compiled for the explorer.

#include "explorer/sync.hpp"

namespace verbena {
using explorer::Sync;
}

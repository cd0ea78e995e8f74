#pragma once

#include <memory>
#include <utility>

namespace verbena {

// Keeps something that has no object of its own, such as a membership, until its last copy goes.
using Hold = std::shared_ptr<const void>;

// If this throws, it has called `release`.
template <class Release>
Hold hold_until(Release release) {
  return {nullptr, [release = std::move(release)](const void*) { release(); }};
}

}  // namespace verbena

#pragma once

#include <span>
#include <string>

#include "device/cm_id.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// The most objects of one kind that a report lists. There is a limit because the report is built in
// the inspected program's own memory.
inline constexpr std::size_t most_listed = 20'000;

// Lists every object with its state and its holders, as the JSON of `verbena ls`. The program keeps
// running meanwhile, so the result is not an atomic snapshot.
std::string take_inventory(Objects& objects, const Lanes& lanes,
                           std::span<const CmId::Summary> ids);

}  // namespace verbena

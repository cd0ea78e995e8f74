#pragma once

#include <span>
#include <vector>

#include "control/resource.hpp"
#include "device/cm_id.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// Lists the objects for `rdma resource`. The program keeps running meanwhile.
std::vector<Resource> list_resources(Objects& objects, const Lanes& lanes,
                                     std::span<const CmId::Summary> ids);

}  // namespace verbena

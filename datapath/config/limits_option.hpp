#pragma once

#include <string>

#include "base/limits.hpp"

namespace verbena {

// Reads the value of --limits, as in "max_qp=64,max_cqe=4K". Throws an Error that names the cause.
Limits parse_limits(const std::string& text);

}  // namespace verbena

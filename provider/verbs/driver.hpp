#pragma once

namespace verbena::provider {

// Registers the driver, if the program has loaded libibverbs. That library opens a netlink socket
// each time before it looks for devices, so this is called then. Loading it ourselves any earlier
// could displace the copy that the program is going to load.
void register_with_libibverbs();

}  // namespace verbena::provider

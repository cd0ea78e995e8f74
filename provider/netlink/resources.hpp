#pragma once

#include <vector>

#include "netlink/message.hpp"
#include "sysfs/device.hpp"

// The answers for `rdma resource`, which cover every process of the fabric.

namespace verbena::provider::netlink {

// Starts a reply about one device.
void put_name(Reply& reply, sysfs::Device device);

// How many objects of each kind the device has.
void put_summary(Reply& reply, sysfs::Device device);

// Lists the objects that a command such as RDMA_NLDEV_CMD_RES_QP_GET asks for. Throws a Refusal if
// it is no such command.
std::vector<Datagram> list_resources(const Request& request, unsigned command,
                                     sysfs::Device device);

}  // namespace verbena::provider::netlink

#include "netlink/nldev.hpp"

#include <net/if.h>

#include <algorithm>
#include <array>

#include "netlink/resources.hpp"
#include "process/process.hpp"
#include "shim/stand_in.hpp"
#include "sysfs/counter_names.hpp"
#include "wire/cursor.hpp"

namespace verbena::provider::netlink {
namespace {

using std::uint32_t, std::uint64_t, std::uint8_t;
using sysfs::Device;

std::optional<Device> device_in(const Request& request) {
  const auto number = request.number(RDMA_NLDEV_ATTR_DEV_INDEX);
  for (const Device device : Device::all(Process::get().config()))
    if (device.number() == number) return device;
  return std::nullopt;
}

bool is_for_rdma_cm(const Request& request) {
  return request.command() == RDMA_NLDEV_CMD_GET_CHARDEV &&
         request.text(RDMA_NLDEV_ATTR_CHARDEV_TYPE) == "rdma_cm";
}

uint64_t number_of(Bytes big_endian) { return wire::Reader{big_endian.data()}.get<uint64_t>(); }

void put_device(Reply& reply, Device device) {
  const Port port = Process::get().port();
  reply.put(RDMA_NLDEV_ATTR_PORT_INDEX, uint32_t{only_port});
  reply.put(RDMA_NLDEV_ATTR_CAP_FLAGS,
            uint64_t{sysfs::capabilities_of(Process::get().config().limits)});
  reply.put(RDMA_NLDEV_ATTR_FW_VERSION, VERBENA_VERSION);
  reply.put(RDMA_NLDEV_ATTR_NODE_GUID, number_of(device.guid(port)));
  reply.put(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, number_of(port.guid()));
  reply.put(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, uint8_t{IBV_NODE_CA});
  reply.put(RDMA_NLDEV_ATTR_DEV_DIM, uint8_t{0});
  reply.put(RDMA_NLDEV_ATTR_DEV_PROTOCOL, port.is_infiniband() ? "ib" : "roce");
}

void put_port(Reply& reply) {
  const Port port = Process::get().port();
  const ibv_port_attr attributes = sysfs::attributes_of(port);
  const Port::GidEntry& first = port.gids().front();
  reply.put(RDMA_NLDEV_ATTR_PORT_STATE, static_cast<uint8_t>(attributes.state));
  reply.put(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, attributes.phys_state);
  if (port.is_infiniband()) {
    reply.put(RDMA_NLDEV_ATTR_CAP_FLAGS, uint64_t{attributes.port_cap_flags});
    reply.put(RDMA_NLDEV_ATTR_SUBNET_PREFIX, number_of(first.gid.bytes));
    reply.put(RDMA_NLDEV_ATTR_LID, uint32_t{attributes.lid});
    reply.put(RDMA_NLDEV_ATTR_SM_LID, uint32_t{attributes.sm_lid});
    reply.put(RDMA_NLDEV_ATTR_LMC, attributes.lmc);
  }
  if (first.interface.empty()) return;
  reply.put(RDMA_NLDEV_ATTR_NDEV_INDEX, if_nametoindex(first.interface.c_str()));
  reply.put(RDMA_NLDEV_ATTR_NDEV_NAME, first.interface);
}

void put_node(Reply& reply, const std::string& name, uint64_t abi) {
  reply.put(RDMA_NLDEV_ATTR_CHARDEV, uint64_t{shim::null_device});
  reply.put(RDMA_NLDEV_ATTR_CHARDEV_ABI, abi);
  reply.put(RDMA_NLDEV_ATTR_CHARDEV_NAME, name);
}

void put_counters(Reply& reply, const DeviceCounters& counters) {
  uint32_t index = 0;
  reply.nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS, [&] {
    for (const sysfs::NamedCounter& counter : sysfs::hw_counters(counters))
      reply.nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY, [&] {
        reply.put(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, counter.name);
        reply.put(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, counter.value);
        reply.put(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_INDEX, index++);
      });
  });
}

// `rdma` does not read the answer to some of these, so the reason goes to stderr.
void refuse_changes(unsigned command) {
  constexpr std::array<unsigned, 6> changes{RDMA_NLDEV_CMD_SET,      RDMA_NLDEV_CMD_NEWLINK,
                                            RDMA_NLDEV_CMD_DELLINK,  RDMA_NLDEV_CMD_SYS_SET,
                                            RDMA_NLDEV_CMD_STAT_SET, RDMA_NLDEV_CMD_STAT_DEL};
  if (std::ranges::count(changes, command) == 0) return;
  throw Error{EOPNOTSUPP,
              "`rdma` cannot change the device, which lives in each process; give `verbena run` "
              "flags such as --name, --netdev and --devices"};
}

std::vector<Datagram> list_devices(const Request& request) {
  std::vector<Datagram> replies;
  for (const Device device : Device::all(Process::get().config())) {
    Reply reply{request};
    put_name(reply, device);
    put_device(reply, device);
    replies.push_back(reply.finish());
  }
  return replies;
}

std::vector<Datagram> answer_for(const Request& request, Device device) {
  const unsigned command = request.command();
  const auto counted = request.number(RDMA_NLDEV_ATTR_STAT_RES);
  require(request.number(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(only_port) == only_port,
          "no such port");
  Reply reply{request};
  put_name(reply, device);
  switch (command) {
    case RDMA_NLDEV_CMD_GET: put_device(reply, device); return {reply.finish()};
    case RDMA_NLDEV_CMD_RES_GET: put_summary(reply, device); return {reply.finish()};
    case RDMA_NLDEV_CMD_GET_CHARDEV:
      require(request.text(RDMA_NLDEV_ATTR_CHARDEV_TYPE) == "uverbs", "no such node", ENOENT);
      put_node(reply, device.node_name(), sysfs::uverbs_abi);
      reply.put(RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, sysfs::driver_id);
      return {reply.finish()};
    case RDMA_NLDEV_CMD_PORT_GET: put_port(reply); break;
    case RDMA_NLDEV_CMD_STAT_GET_STATUS: put_counters(reply, {}); break;
    case RDMA_NLDEV_CMD_STAT_GET:
      if (counted == RDMA_NLDEV_ATTR_RES_MR)
        return list_resources(request, RDMA_NLDEV_CMD_RES_MR_GET, device);
      if (request.is_dump()) return {};  // No QP is bound to a counter set of its own.
      if (counted)
        reply.put(RDMA_NLDEV_ATTR_STAT_MODE, uint32_t{RDMA_COUNTER_MODE_NONE});
      else
        put_counters(reply, Process::get().source().counters());
      break;
    default: return list_resources(request, command, device);
  }
  reply.put(RDMA_NLDEV_ATTR_PORT_INDEX, uint32_t{only_port});
  return {reply.finish()};
}

}  // namespace

bool is_for_us(const Request& request) {
  if (request.command() == RDMA_NLDEV_CMD_UNSPEC) return false;
  return device_in(request) || is_for_rdma_cm(request) ||
         Device::named(request.text(RDMA_NLDEV_ATTR_DEV_NAME), Process::get().config());
}

std::vector<Datagram> answer(const Request& request) {
  const unsigned command = request.command();
  refuse_changes(command);
  if (command == RDMA_NLDEV_CMD_GET && request.is_dump()) return list_devices(request);
  if (const auto device = device_in(request)) return answer_for(request, *device);

  Reply reply{request};
  if (is_for_rdma_cm(request)) {
    put_node(reply, "rdma_cm", sysfs::rdma_cm_abi);
  } else {
    require(command == RDMA_NLDEV_CMD_SYS_GET, "no such device");
    reply.put(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, uint8_t{1});
    // No page is pinned, so after a fork the parent's MRs follow its own copies.
    reply.put(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, uint8_t{1});
  }
  return {reply.finish()};
}

}  // namespace verbena::provider::netlink

#include "netlink/resources.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "link/udp/socket_address.hpp"
#include "process/process.hpp"

namespace verbena::provider::netlink {
namespace {

using Kind = Resource::Kind;
using std::uint32_t, std::uint64_t, std::uint8_t;

struct Table {
  Kind kind;
  std::string_view name;
  unsigned command;
  rdma_nldev_attr list;
  rdma_nldev_attr entry;
  rdma_nldev_attr number;
};

constexpr std::array tables{
    Table{Kind::pd, "pd", RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD,
          RDMA_NLDEV_ATTR_RES_PD_ENTRY, RDMA_NLDEV_ATTR_RES_PDN},
    Table{Kind::cq, "cq", RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_ATTR_RES_CQ,
          RDMA_NLDEV_ATTR_RES_CQ_ENTRY, RDMA_NLDEV_ATTR_RES_CQN},
    Table{Kind::qp, "qp", RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP,
          RDMA_NLDEV_ATTR_RES_QP_ENTRY, RDMA_NLDEV_ATTR_RES_LQPN},
    Table{Kind::cm_id, "cm_id", RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID,
          RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY, RDMA_NLDEV_ATTR_RES_CM_IDN},
    Table{Kind::mr, "mr", RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR,
          RDMA_NLDEV_ATTR_RES_MR_ENTRY, RDMA_NLDEV_ATTR_RES_MRN},
    Table{Kind::context, "ctx", RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX,
          RDMA_NLDEV_ATTR_RES_CTX_ENTRY, RDMA_NLDEV_ATTR_RES_CTXN},
    Table{Kind::srq, "srq", RDMA_NLDEV_CMD_RES_SRQ_GET, RDMA_NLDEV_ATTR_RES_SRQ,
          RDMA_NLDEV_ATTR_RES_SRQ_ENTRY, RDMA_NLDEV_ATTR_RES_SRQN},
};

// `rdma` has room to print only so many QP numbers for an SRQ.
constexpr std::size_t most_qps_of_an_srq = 24;

void put_qp(Reply& reply, const Resource& qp) {
  if (qp.type == IBV_QPT_RC || qp.type == IBV_QPT_UC) {
    reply.put(RDMA_NLDEV_ATTR_RES_RQPN, qp.qpn);
    reply.put(RDMA_NLDEV_ATTR_RES_RQ_PSN, qp.rq_psn);
  }
  reply.put(RDMA_NLDEV_ATTR_RES_SQ_PSN, qp.sq_psn);
  if (qp.type != IBV_QPT_UD)
    reply.put(RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, uint8_t{IBV_MIG_MIGRATED});
  reply.put(RDMA_NLDEV_ATTR_RES_TYPE, qp.type);
  reply.put(RDMA_NLDEV_ATTR_RES_STATE, qp.state);
}

void put_address(Reply& reply, rdma_nldev_attr attribute, const wire::Gid& address, uint32_t port) {
  const udp::SocketAddress name{address, static_cast<std::uint16_t>(port)};
  std::array<std::byte, sizeof(sockaddr_storage)> storage{};
  std::memcpy(storage.data(), &name, sizeof name);
  reply.put(attribute, storage);
}

void put_cm_id(Reply& reply, const Resource& id) {
  if (id.qpn != 0) {
    reply.put(RDMA_NLDEV_ATTR_RES_LQPN, id.qpn);
    reply.put(RDMA_NLDEV_ATTR_RES_TYPE, id.type);
  }
  reply.put(RDMA_NLDEV_ATTR_RES_PS, id.port_space);
  reply.put(RDMA_NLDEV_ATTR_RES_STATE, id.state);
  put_address(reply, RDMA_NLDEV_ATTR_RES_SRC_ADDR, id.source, id.source_port);
  put_address(reply, RDMA_NLDEV_ATTR_RES_DST_ADDR, id.destination, id.destination_port);
}

void put_srq(Reply& reply, const Resource& srq, const ProcessResources& process) {
  reply.put(RDMA_NLDEV_ATTR_RES_TYPE, srq.type);
  if (srq.cq != Resource::none) reply.put(RDMA_NLDEV_ATTR_RES_CQN, srq.cq);
  reply.nest(RDMA_NLDEV_ATTR_RES_QP, [&] {
    std::size_t count = 0;
    for (const Resource& qp : process.resources)
      if (qp.kind == Kind::qp && qp.srq == srq.number && ++count <= most_qps_of_an_srq)
        reply.nest(RDMA_NLDEV_ATTR_RES_QP_ENTRY,
                   [&] { reply.put(RDMA_NLDEV_ATTR_RES_LQPN, qp.number); });
  });
}

void put_details(Reply& reply, const Resource& one, const ProcessResources& process) {
  if (one.port != 0) reply.put(RDMA_NLDEV_ATTR_PORT_INDEX, one.port);
  if (one.pd != Resource::none) reply.put(RDMA_NLDEV_ATTR_RES_PDN, one.pd);
  if (one.kind == Kind::pd || one.kind == Kind::cq) {
    reply.put(RDMA_NLDEV_ATTR_RES_USECNT, uint64_t{one.users});
    reply.put(RDMA_NLDEV_ATTR_RES_CTXN, one.context);
  }
  if (one.kind == Kind::cq) {
    reply.put(RDMA_NLDEV_ATTR_RES_CQE, static_cast<uint32_t>(one.size));
    reply.put(RDMA_NLDEV_ATTR_DEV_DIM, uint8_t{0});
  }
  if (one.kind == Kind::mr) reply.put(RDMA_NLDEV_ATTR_RES_MRLEN, one.size);
  if (one.kind == Kind::qp) put_qp(reply, one);
  if (one.kind == Kind::cm_id) put_cm_id(reply, one);
  if (one.kind == Kind::srq) put_srq(reply, one, process);
  reply.put(RDMA_NLDEV_ATTR_RES_PID, static_cast<uint32_t>(process.pid));
}

}  // namespace

void put_name(Reply& reply, sysfs::Device device) {
  reply.put(RDMA_NLDEV_ATTR_DEV_INDEX, device.number());
  reply.put(RDMA_NLDEV_ATTR_DEV_NAME, device.name(Process::get().config()));
}

void put_summary(Reply& reply, sysfs::Device device) {
  std::map<Kind, uint64_t> counts;
  for (const ProcessResources& process : Process::get().resources())
    for (const Resource& one : process.resources)
      if (one.device == device.index) ++counts[one.kind];
  reply.nest(RDMA_NLDEV_ATTR_RES_SUMMARY, [&] {
    for (const Table& table : tables)
      reply.nest(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY, [&] {
        reply.put(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, table.name);
        reply.put(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, counts[table.kind]);
      });
  });
}

// Only a QP's number is unique in the fabric, so there is no request for one object. `rdma` then
// lists them all, and picks by itself.
std::vector<Datagram> list_resources(const Request& request, unsigned command,
                                     sysfs::Device device) {
  const auto* table = std::ranges::find(tables, command, &Table::command);
  require(table != tables.end() && request.is_dump(), "no such request", EOPNOTSUPP);
  const auto port = request.number(RDMA_NLDEV_ATTR_PORT_INDEX);
  std::vector<Datagram> replies;
  for (const ProcessResources& process : Process::get().resources()) {
    for (const Resource& one : process.resources) {
      if (one.kind != table->kind || one.device != device.index || (port && port != one.port))
        continue;
      Reply reply{request};
      put_name(reply, device);
      reply.nest(table->list, [&] {
        reply.nest(table->entry, [&] {
          reply.put(table->number, one.number);
          put_details(reply, one, process);
        });
      });
      replies.push_back(reply.finish());
    }
  }
  return replies;
}

}  // namespace verbena::provider::netlink

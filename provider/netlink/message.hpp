#pragma once

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"

struct nl_msg;

// Parses and builds the messages of RDMA netlink.

namespace verbena::provider::netlink {

using Datagram = std::vector<std::byte>;

class Request {
 public:
  // `header` must be followed by the rest of its message, and must outlive this object.
  explicit Request(const nlmsghdr& header) : header_{header} {}

  const nlmsghdr& header() const { return header_; }
  // Returns RDMA_NLDEV_CMD_UNSPEC if the request is for another service than that of the devices.
  unsigned command() const;
  bool is_dump() const { return (header_.nlmsg_flags & NLM_F_DUMP) != 0; }
  // The port ID that replies are addressed to. The shim shows the PID as every socket's.
  std::uint32_t sender() const;

  std::optional<std::uint32_t> number(rdma_nldev_attr attribute) const;
  std::string text(rdma_nldev_attr attribute) const;

  // The message that follows the last reply, or nothing if none is due.
  std::optional<Datagram> end(int error) const;

 private:
  const nlmsghdr& header_;
};

// One message in answer to a request. It is at most a page long, which is what tools can read.
class Reply {
 public:
  explicit Reply(const Request& request);

  template <std::unsigned_integral Number>
  void put(rdma_nldev_attr attribute, Number number) {
    put(attribute, std::as_bytes(std::span{&number, 1}));
  }
  void put(rdma_nldev_attr attribute, Bytes bytes);
  void put(rdma_nldev_attr attribute, std::string_view text);

  // Puts whatever `fill` adds inside one attribute.
  template <class Fill>
  void nest(rdma_nldev_attr attribute, Fill fill) {
    nlattr* start = begin_nest(attribute);
    fill();
    end_nest(start);
  }

  Datagram finish() const;

 private:
  nlattr* begin_nest(rdma_nldev_attr attribute);
  void end_nest(nlattr* start);

  const std::unique_ptr<nl_msg, void (*)(nl_msg*)> message_;
};

}  // namespace verbena::provider::netlink

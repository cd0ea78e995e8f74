#pragma once

#include <list>
#include <vector>

#include "transport/task_context.hpp"
#include "wire/address.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Keeps copies of the UC or UD packets that wait for one QP's program to post receives. While there
// are any, the QP is listed in `TaskContext::paused_qps`, which pauses its senders on this host.
class ReceiveBacklog {
 public:
  struct Entry {
    wire::Packet packet;
    wire::Route route;
    std::vector<std::byte> payload;
  };

  ReceiveBacklog(TaskContext& context, wire::Qpn qpn) : context_{context}, qpn_{qpn} {}
  ReceiveBacklog(const ReceiveBacklog&) = delete;
  ~ReceiveBacklog() { clear(); }

  bool empty() const { return entries_.empty(); }
  const Entry& front() const { return entries_.front(); }

  // Returns false if the lane has no room for the packet.
  bool push(const wire::Packet& packet, const wire::Route& route);
  void pop();
  void clear();

 private:
  TaskContext& context_;
  const wire::Qpn qpn_;
  std::list<Entry> entries_;
};

}  // namespace verbena

#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include "control/resource.hpp"
#include "fabric/registry.hpp"

// How sysfs and RDMA netlink learn about the whole fabric. Each process has a Unix datagram socket
// for that, which unlike Control can be reached by every member, in any container. A query carries
// the socket's key, and its reply carries a memfd with the answer.

namespace verbena {

enum class Query : std::uint64_t {
  counters,   // The process adds what it has counted to the registry's totals.
  resources,  // It lists its objects.
};

class QuerySocket {
 public:
  using Handler = std::function<std::vector<Resource>(Query query)>;

  QuerySocket(fabric::Registry& registry, Handler handler);

  // The owner must call `serve` whenever this descriptor is readable.
  int fd() const { return socket_.get(); }
  void serve() const;

 private:
  const Handler handler_;
  const fabric::ProcessId id_ = fabric::random_process_id();
  const os::Fd socket_;
  const fabric::Registry::Socket record_;
};

struct ProcessResources {
  pid_t pid = 0;  // 0 for a process that is outside our PID namespace.
  std::vector<Resource> resources;
};

// Both ask every process of the fabric. One that is stopped, or does not answer in time, is left
// out of the resources, and is in the counters with what it last added.
DeviceCounters fabric_counters(const fabric::Registry& registry);
std::vector<ProcessResources> fabric_resources(const fabric::Registry& registry);

}  // namespace verbena

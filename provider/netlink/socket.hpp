#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "netlink/message.hpp"
#include "os/fd.hpp"
#include "process/descriptor.hpp"

namespace verbena::provider::netlink {

// A NETLINK_RDMA socket. The program has one end of a Unix socket pair, so blocking, peeking and
// polling all work by themselves. Requests about real devices are passed on to the kernel.
class Socket final : public Descriptor {
 public:
  // `type` is the argument of `socket`, which has the flags.
  static os::Fd open(int type);

  explicit Socket(os::Fd our_end);

  // Answers the requests that the program has sent, and sends as many replies as there is room for.
  void serve();

 private:
  void take(const Request& request);
  void take_device_dump(const Request& request);
  bool kernel_has_devices();
  // Returns nothing if the kernel has no RDMA service.
  std::optional<std::vector<Datagram>> ask_kernel(const Request& request);
  void add(std::vector<Datagram> replies);

  const os::Fd our_end_;
  const os::Fd kernel_;
  std::mutex mutex_;
  std::deque<Datagram> replies_;
};

}  // namespace verbena::provider::netlink

#pragma once

#include <optional>
#include <vector>

#include "base/sync.hpp"
#include "link/link.hpp"
#include "os/fd.hpp"
#include "wire/mad.hpp"

namespace verbena {

// The queue of CM messages (MADs for QP 1) from the lanes to the connection manager.
class GsiInbox {
 public:
  struct Mail {
    std::optional<wire::Mad> mad;  // Empty for an entry that only says that `ring` has closed.
    Arrival::Kind kind = Arrival::Kind::direct;
    wire::Route route;
    std::uint32_t ring = 0;  // 0 if it came from the network.
  };

  // Readable after `put` or `wake`, until `take`.
  int fd() const { return ready_.fd(); }
  void wake() const { ready_.set(); }
  // False if there are too many messages waiting.
  bool put(const Mail& received);
  std::vector<Mail> take();

 private:
  os::EventFd ready_;
  Sync::Mutex mutex_;
  std::vector<Mail> waiting_;
};

}  // namespace verbena

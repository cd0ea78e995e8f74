#pragma once

#include <map>
#include <memory>
#include <vector>

#include "dispatch/links.hpp"
#include "transport/task_context.hpp"

namespace verbena {

// Opens the paths of one lane's datagrams on first use, and keeps them while they are in use.
class LaneRouter final : public Router {
 public:
  LaneRouter(const shm::Registry& registry, Links& links) : registry_{registry}, links_{links} {}

  std::span<wire::Path* const> paths_to(const DatagramTarget& target, World& world) override;

 private:
  struct Way {
    // NOLINTNEXTLINE(modernize-use-nullptr): it takes the 0 that <=> compares with for a pointer.
    friend auto operator<=>(const Way&, const Way&) = default;

    wire::Qpn qpn{};
    bool is_local = false;
    shm::Endpoint member = shm::Endpoint::none;  // Of a multicast group.
    wire::Route route;
  };
  using Paths = std::map<Way, std::unique_ptr<wire::Path>>;  // Null if opening it failed.

  void add(const Way& way, World& world);
  std::unique_ptr<wire::Path> open(const Way& way) const;

  const shm::Registry& registry_;
  Links& links_;
  Paths current_;
  Paths previous_;  // Keeps a ring open until its successor shares it, so packets stay in order.
  Time renew_at_{};
  std::vector<wire::Path*> found_;
};

}  // namespace verbena

#pragma once

#include <map>
#include <memory>
#include <vector>

#include "dispatch/links.hpp"
#include "transport/task_context.hpp"

namespace verbena {

// Caches the paths of one lane's UD datagrams. Each is opened on first use, and closed when long
// unused.
class LaneRouter final : public Router {
 public:
  LaneRouter(const fabric::Registry& registry, Links& links) : registry_{registry}, links_{links} {}

  std::span<wire::Path* const> paths_to(const DatagramTarget& target,
                                        TaskContext& context) override;

 private:
  struct PathKey {
    friend auto operator<=>(const PathKey&, const PathKey&) = default;

    wire::Qpn qpn{};
    bool is_local = false;
    // For a multicast group, one of its members on this host.
    fabric::Endpoint member = fabric::Endpoint::none;
    wire::Route route;
  };
  using Paths = std::map<PathKey, std::unique_ptr<wire::Path>>;  // Null if opening it failed.

  void add(const PathKey& key, TaskContext& context);
  std::unique_ptr<wire::Path> open(const PathKey& key) const;

  const fabric::Registry& registry_;
  Links& links_;
  Paths current_;
  // An expired path keeps its ring open until the new path shares it, so packets stay in order.
  Paths previous_;
  Time renew_at_{};
  std::vector<wire::Path*> found_;
};

}  // namespace verbena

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
  LaneRouter(const fabric::Registry& registry, Links& links) : registry_{registry}, links_{links} {}

  std::span<wire::Path* const> paths_to(const DatagramTarget& target,
                                        TaskContext& context) override;

 private:
  struct PathKey {
    // NOLINTNEXTLINE(modernize-use-nullptr): it takes the 0 that <=> compares with for a pointer.
    friend auto operator<=>(const PathKey&, const PathKey&) = default;

    wire::Qpn qpn{};
    bool is_local = false;
    fabric::Endpoint member = fabric::Endpoint::none;  // Of a multicast group.
    wire::Route route;
  };
  using Paths = std::map<PathKey, std::unique_ptr<wire::Path>>;  // Null if opening it failed.

  void add(const PathKey& key, TaskContext& context);
  std::unique_ptr<wire::Path> open(const PathKey& key) const;

  const fabric::Registry& registry_;
  Links& links_;
  Paths current_;
  Paths previous_;  // Keeps a ring open until its successor shares it, so packets stay in order.
  Time renew_at_{};
  std::vector<wire::Path*> found_;
};

}  // namespace verbena

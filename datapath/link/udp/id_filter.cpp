#include "link/udp/id_filter.hpp"

#include <algorithm>
#include <utility>

#include "wire/cursor.hpp"

namespace verbena::udp {

bool IdFilter::Flow::admits(std::uint16_t id) {
  constexpr std::uint16_t most_returns_needed = 1 << 14;
  const bool is_restricted = returns_ >= returns_needed_;
  const bool is_stray = id / block_size != lowest_ / block_size;
  if (is_stray) {
    const bool is_rare = std::exchange(run_, 0) >= least_run;
    if (is_restricted && is_rare) return false;
    if (is_restricted && returns_needed_ < most_returns_needed) returns_needed_ *= 2;
  }
  if (is_stray || id < lowest_) {
    lowest_ = id;
    returns_ = 0;
  } else if (id == lowest_ && !is_restricted) {
    ++returns_;
  }
  if (run_ < least_run) ++run_;
  return true;
}

IdFilter::Flow& IdFilter::flow_from(const wire::Gid& source, std::uint16_t port) {
  const auto address = wire::Reader{&source.bytes[12]}.get<std::uint32_t>();
  Flow& flow = flows_[(address + port) % flows_.size()];
  if (flow.source_ != source || flow.port_ != port) {
    flow = {};
    flow.source_ = source;
    flow.port_ = port;
  }
  return flow;
}

}  // namespace verbena::udp

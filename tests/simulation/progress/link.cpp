#include "simulation/progress/link.hpp"

#include <utility>

namespace verbena::simulation {

class CableEnd::Path final : public LinkPath {
 public:
  explicit Path(CableEnd& end) : end_{end} {}

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    if (end_.is_backlogged_) return 0;
    for (wire::Buffer& buffer : buffers) buffer.data = end_.lent_.emplace_back(buffer.size).data();
    return buffers.size();
  }
  std::uint32_t window(std::uint32_t /*mtu*/) const override { return 256; }

 private:
  CableEnd& end_;
};

CableEnd::~CableEnd() {
  if (far_end_) far_end_->far_end_ = nullptr;
}

void CableEnd::join(CableEnd& one, CableEnd& other) {
  one.far_end_ = &other;
  other.far_end_ = &one;
}

std::unique_ptr<LinkPath> CableEnd::open_path(const wire::Route& /*route*/, wire::Qpn /*peer*/) {
  return std::make_unique<Path>(*this);
}

std::span<const Arrival> CableEnd::receive() {
  constexpr std::size_t burst = 8;
  arrivals_.clear();
  received_.clear();
  for (; !waiting_.empty() && received_.size() < burst; waiting_.pop_front())
    arrivals_.push_back({received_.emplace_back(std::move(waiting_.front()))});
  set_readable(is_watched_);
  return arrivals_;
}

bool CableEnd::flush(Time /*now*/) {
  if (lent_.empty()) return true;
  is_backlogged_ = !is_backlogged_ && traits_.is_ever_full && chance_.percent(30);
  if (is_backlogged_) return false;
  for (; !lent_.empty(); lent_.pop_front())
    if (far_end_) far_end_->waiting_.push_back(std::move(lent_.front()));
  if (far_end_) far_end_->set_readable(far_end_->is_watched_);
  return true;
}

Time CableEnd::before_sleep(Time now) {
  set_readable(true);
  return traits_.has_descriptor ? never : now + nap;
}

void CableEnd::set_readable(bool is_watched) {
  is_watched_ = is_watched;
  const bool is_readable = is_watched && !waiting_.empty();
  if (std::exchange(is_readable_, is_readable) != is_readable) readable_.set_readable(is_readable);
}

}  // namespace verbena::simulation

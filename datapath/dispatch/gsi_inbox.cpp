#include "dispatch/gsi_inbox.hpp"

#include <mutex>
#include <utility>

namespace verbena {

bool GsiInbox::put(const Mail& received) {
  constexpr std::size_t most = 1 << 14;
  std::scoped_lock lock{mutex_};
  if (received.mad && waiting_.size() >= most) return false;
  waiting_.push_back(received);
  if (waiting_.size() == 1) wake();
  return true;
}

std::vector<GsiInbox::Mail> GsiInbox::take() {
  std::scoped_lock lock{mutex_};
  ready_.clear();
  return std::exchange(waiting_, {});
}

}  // namespace verbena

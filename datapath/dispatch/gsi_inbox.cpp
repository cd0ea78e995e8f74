#include "dispatch/gsi_inbox.hpp"

#include <mutex>
#include <utility>

namespace verbena {

bool GsiInbox::put(const Mail& mail) {
  constexpr std::size_t most = 1 << 14;
  std::scoped_lock lock{mutex_};
  if (mail.mad && waiting_.size() >= most) return false;
  waiting_.push_back(mail);
  if (waiting_.size() == 1) wake();
  return true;
}

std::vector<GsiInbox::Mail> GsiInbox::take() {
  std::scoped_lock lock{mutex_};
  ready_.clear();
  return std::exchange(waiting_, {});
}

}  // namespace verbena

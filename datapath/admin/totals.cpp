#include "admin/totals.hpp"

#include <mutex>
#include <thread>

namespace verbena {

// The process that is adding may have been stopped, so the wait has a limit. The growth then goes
// in with the next call.
void Totals::update() {
  constexpr int most_tries = 100;
  std::scoped_lock lock{mutex_};
  DeviceCounters growth = read_();
  growth -= added_;
  for (int tries = 1; !registry_.try_add_to_totals(growth); ++tries) {
    if (tries == most_tries) return;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  added_ += growth;
}

}  // namespace verbena

#include "engine/background.hpp"

#include <exception>

#include "os/log.hpp"
#include "os/thread.hpp"

namespace verbena {
namespace {

constexpr Duration usual_lease = 1ms;
// A poller naps when processors are scarce, and then our ticks are dear too.
constexpr Duration napping_lease = 8ms;
constexpr Duration polled_lease = 5us;
// About what a wake-up costs three times over.
constexpr Duration spin_length = 50us;
// While spinning, how often to look at the descriptors.
constexpr Duration look_interval = 200us;
// A program that polled this recently is taken to be busy, and to need its core.
constexpr Duration recently = 10ms;

}  // namespace

Background::Background(const Lanes& lanes, const ArmedCount& armed_cqs, const os::EventFd& alarm,
                       PortMonitor& port, ConnectionManager& cm, const Control& control,
                       std::optional<unsigned> polling_core)
    : armed_cqs_{armed_cqs},
      alarm_{alarm},
      port_{port},
      cm_{cm},
      control_{control},
      polling_core_{polling_core} {
  for (const auto& lane : lanes) watches_.push_back({lane.get()});
  thread_ = os::start_thread("verbena", [this] {
    for (auto core = polling_core_; !stopping_;) {
      try {
        if (core) os::move_this_thread_to(*std::exchange(core, {}));
        step();
      } catch (const std::exception& error) {
        os::log(error.what());
      }
    }
  });
}

Background::~Background() {
  stopping_ = true;
  alarm_.set();
  thread_.join();
}

// The CQ was counted before this, and update_leases reads the count after it sets the flag. So
// either it sees the CQ, or we see that it dozes.
void Background::on_cq_armed() const {
  if (dozing_) alarm_.set();
}

void Background::step() {
  const Time now = os::now();
  update_leases(now);
  bool progress = false;
  for (const Watch& watch : watches_) {
    if (watch.leased || !watch.lane->try_run()) continue;
    on_progress(watch, now);
    progress = true;
  }

  // The program's poll mark is in its own core's cache, and should not be fetched all the time.
  if (polling_core_ && watches_.front().leased)
    while (os::now() < now + polled_lease) continue;

  const bool busy = progress || now < spin_until_ || polling_core_;
  if (busy && now < next_look_) return;
  waits_.clear();
  if (busy || !prepare_to_sleep(now)) waits_.add(now);
  wait();
}

Duration Background::lease_of(const Watch& watch, Time now) const {
  if (polling_core_) return polled_lease;
  return now < watch.last_nap + 2 * napping_lease ? napping_lease : usual_lease;
}

void Background::update_leases(Time now) {
  bool any = false;
  for (Watch& watch : watches_) {
    if (watch.lane->take_poll_mark()) watch.last_poll = now;
    if (watch.lane->take_nap_mark()) watch.last_nap = now;
    watch.lease = lease_of(watch, now);
    watch.leased = now < watch.last_poll + watch.lease;
    any = any || watch.leased;
  }
  dozing_ = any;
  if (!any || armed_cqs_.load() == 0) return;
  dozing_ = false;
  for (Watch& watch : watches_) watch.leased = false;
}

void Background::on_progress(const Watch& watch, Time now) {
  if (now > watch.last_poll + recently) spin_until_ = os::now() + spin_length;
}

bool Background::prepare_to_sleep(Time now) {
  for (const Watch& watch : watches_) {
    if (watch.leased)
      waits_.add(now + watch.lease);
    else if (!watch.lane->prepare_to_sleep(waits_))
      return false;
  }
  return true;
}

void Background::wait() {
  waits_.add(alarm_.fd());
  waits_.add(port_.fd());
  waits_.add(cm_.fd());
  waits_.add(cm_due_);
  waits_.add(control_.fd());
  for (const Watch& watch : watches_) waits_.add(watch.lane->control_fd());
  waits_.wait();

  const Time now = os::now();
  next_look_ = now + look_interval;
  if (waits_.is_readable(alarm_.fd())) alarm_.clear();
  if (waits_.is_readable(port_.fd())) port_.current();
  // A link that has to be asked also has us nap, so this needs no wake-up of its own.
  if (now >= carrier_due_) carrier_due_ = port_.follow(watches_.front().lane->network(), now);
  if (waits_.is_readable(control_.fd())) control_.serve();
  // Even under a lease: a doorbell means that a packet has waited too long.
  for (const Watch& watch : watches_)
    if (waits_.is_readable(watch.lane->control_fd()) && watch.lane->serve_peers())
      on_progress(watch, now);
  if (waits_.is_readable(cm_.fd()) || now >= cm_due_) cm_due_ = cm_.run();
}

}  // namespace verbena

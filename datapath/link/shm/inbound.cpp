#include "link/shm/inbound.hpp"

#include <exception>

#include "base/error.hpp"
#include "link/shm/rendezvous.hpp"
#include "os/log.hpp"

namespace verbena::shm {

void Inbound::on_readable(bool hung_up, const FabricKey& key) {
  closed_ = closed_ || hung_up;
  if (ring_) return silence_doorbell(socket_);
  try {
    if (const os::Fd memory = receive_greeting(socket_, key))
      ring_.emplace(memory_.emplace(memory, least_ring_memory, ring_memory_size).bytes());
    if (ring_ && is_lossless_) ring_->promise_no_loss();
  } catch (const Refusal& refusal) {
    os::log(os::LogLevel::warn, "{}", refusal.what());
    closed_ = true;
  } catch (const std::exception& error) {
    os::log(error.what());
    closed_ = true;
  }
}

bool Inbound::is_finished() const {
  if (!ring_) return closed_;
  return ring_->is_broken() || (closed_ && !ring_->has_packet());
}

}  // namespace verbena::shm

#pragma once

#include <memory>

#include "device/event_queue.hpp"
#include "process/descriptor.hpp"

namespace verbena::provider {

// The file descriptor from which the program reads completion events or async events.
class Channel final : public Descriptor {
 public:
  enum class Kind : std::uint8_t { completion, async };

  static os::Fd open(std::shared_ptr<EventQueue> queue, Kind kind);

  Channel(std::shared_ptr<EventQueue> queue, Kind kind) : queue_{std::move(queue)}, kind_{kind} {}

  const std::shared_ptr<EventQueue>& queue() const { return queue_; }
  std::size_t read(MutableBytes event) override;

 private:
  const std::shared_ptr<EventQueue> queue_;
  const Kind kind_;
};

// Executes a command written to the uverbs device. The only one that libibverbs writes without
// going through the provider creates a completion channel.
std::size_t run_device_command(Bytes command);

}  // namespace verbena::provider

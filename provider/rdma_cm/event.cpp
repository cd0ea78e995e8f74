#include "rdma_cm/event.hpp"

#include "rdma_cm/id.hpp"

namespace verbena::provider::rdma_cm {

Event::Event(Id& about, EventType type, int status)
    : id{&about},
      response{.uid = about.uid(),
               .id = about.handle(),
               .event = static_cast<std::uint32_t>(type),
               .status = static_cast<std::uint32_t>(status)} {}
Event::Event(Event&&) noexcept = default;
Event& Event::operator=(Event&&) noexcept = default;
Event::~Event() = default;

}  // namespace verbena::provider::rdma_cm

#include "transport/rc/responder_resources.hpp"

namespace verbena {

using wire::Operation;

// The oldest slot can be reused even if a replay is queued for it. A requester that sends a new
// request has already got that response.
bool ResponderResources::has_room() const {
  return !resources_.full() || (!resources_.empty() && resources_.front().was_answered);
}

void ResponderResources::add(const wire::Packet& request, const Accessor& accessor,
                             std::uint32_t packets, std::uint64_t original, std::uint32_t msn) {
  if (resources_.full()) {
    if (owed_from_ == resources_.head()) ++owed_from_;
    resources_.pop();
  }
  resources_.push({.operation = request.info.operation,
                   .msn = msn,
                   .original = original,
                   .accessor = accessor,
                   .first_psn = request.bth.psn,
                   .packets = packets,
                   .reply_psn = request.bth.psn,
                   .reth = request.reth,
                   .owed = packets});
}

bool ResponderResources::replay(const wire::Packet& duplicate, std::uint32_t mtu) {
  const bool is_read = duplicate.info.operation == Operation::read;
  const std::uint32_t packets = is_read ? packet_count(duplicate.reth.length, mtu) : 1;
  // The newest comes first, in case the PSN has wrapped since an older one.
  for (auto index = resources_.tail(); index-- != resources_.head();) {
    Resource& resource = resources_[index];
    if (resource.operation != duplicate.info.operation ||
        !Range{0, resource.packets}.contains(
            {duplicate.bth.psn.since(resource.first_psn), packets}))
      continue;

    const Range wanted{duplicate.bth.psn.since(resource.first_psn), packets};
    const Range unsent{(resource.reply_psn + resource.sent).since(resource.first_psn),
                       resource.owed};
    if (unsent.contains(wanted)) return true;
    Resource& answer =
        resource.owed == 0 || wanted.contains(unsent) ? resource : repair_ = resource;
    answer.reply_psn = duplicate.bth.psn;
    answer.reth = duplicate.reth;  // Its key and range are checked at each burst.
    answer.sent = 0;
    answer.owed = packets;
    if (index - resources_.head() < owed_from_ - resources_.head()) owed_from_ = index;
    return true;
  }
  return false;
}

ResponderResources::Outcome ResponderResources::send(QpTasks& tasks, std::uint32_t most) {
  Outcome outcome = send_all_of(tasks, repair_, most);
  while (outcome.result == TaskResult::idle && !outcome.lost_access_at && are_owed()) {
    outcome = send_all_of(tasks, resources_[owed_from_], most);
    if (outcome.result == TaskResult::idle) resources_[owed_from_++].was_answered = true;
  }
  if (outcome.lost_access_at) {
    repair_.owed = 0;
    owed_from_ = resources_.tail();
  }
  return outcome;
}

// Subtracts the packets that it sends from `room`.
ResponderResources::Outcome ResponderResources::send_all_of(QpTasks& tasks, Resource& resource,
                                                            std::uint32_t& room) {
  while (resource.owed != 0) {
    if (room == 0) return {TaskResult::yielded};
    const auto [sent, error] = send_some(tasks, resource);
    if (error != TransportError::none)
      return {TaskResult::idle, resource.reply_psn + resource.sent};
    if (sent == 0) return {TaskResult::blocked};
    tasks.note("PSN {:#08x} responder sends {} of {} responses",
               (resource.reply_psn + resource.sent).value(), sent, resource.owed);
    room -= std::min(room, sent);
    resource.sent += sent;
    resource.owed -= sent;
  }
  return {};
}

// Returns an error if the memory may no longer be read.
SendResult ResponderResources::send_some(QpTasks& tasks, const Resource& resource) {
  // A FLUSH or an atomic write is answered by a READ response with no data.
  const Operation answer =
      is_atomic(resource.operation) ? Operation::atomic_acknowledge : Operation::read_response;
  const wire::Headers headers{.bth = tasks.bth(answer, resource.reply_psn),
                              .aeth = {wire::Syndrome::ack(), resource.msn},
                              .original = resource.original};
  if (resource.operation != Operation::read) return {send_headers(tasks, headers) ? 1U : 0U};

  ScatterList data{tasks.context};
  if (!data.add_remote(resource.accessor, resource.reth, IBV_ACCESS_REMOTE_READ))
    return {.error = TransportError::bad_rkey};
  Message message{.operation = answer, .length = resource.reth.length, .headers = headers};
  return send_burst(tasks, *tasks.path, message, data, resource.sent, resource.owed);
}

}  // namespace verbena

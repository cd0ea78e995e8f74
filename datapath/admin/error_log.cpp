#include "admin/error_log.hpp"

#include "objects/names.hpp"
#include "os/log.hpp"
#include "transport/responder.hpp"

namespace verbena {
namespace {

using os::LogLevel;

std::string_view reason_for(TransportError error) {
  using enum TransportError;
  switch (error) {
    case bad_send_buffer:
    case bad_receive_buffer: return "a part of its buffer is not mapped";
    case datagram_too_long: return "a datagram must fit the port's MTU; shorten it";
    case reads_disabled: return "max_rd_atomic is 0; raise it on the way to RTS";
    case bad_window_request: return "the window or key cannot be bound or invalidated like that";
    case retries_exhausted:
      return "the peer does not answer; see that it lives, that its QP is in RTR or RTS, that both "
             "have the other's GID, QP number and PSN, and that it has --netdev if it is on "
             "another host";
    case rnr_retries_exhausted:
      return "the peer has posted no receive; post one sooner, or raise rnr_retry";
    case bad_response:
    case bad_response_length: return "the peer's response does not fit it; compare the path MTUs";
    case invalid_request_nak:
      return "the peer finds it invalid; see its qp_access_flags, path MTU and receive's length";
    case remote_access_nak:
      return "the peer refuses the R_Key, range or right; --log there says which";
    case remote_operation_nak: return "the peer's receive has a bad buffer";
    case no_receive: return "no receive is posted; post one sooner";
    case opcode_sequence: return "a packet of the message is missing";
    case bad_srq: return "the XRC domain has no SRQ of that number";
    case too_many_reads: return "more are under way than max_dest_rd_atomic; raise that";
    case misaligned_atomic: return "its address is no multiple of 8";
    case bad_length: return "its length is wrong; give both QPs the same path MTU";
    case bad_rkey: return "its window does not grant it, or its memory is gone";
    case bad_invalidate: return "its key names no window that this QP can invalidate";
    default: return "the QP has failed";
  }
}

// Logs the message that `explain` builds. It never throws, because the data path must continue even
// if there is no memory to format the message.
template <class Explain>
void say(LogLevel level, const Qp& qp, Explain explain) noexcept try {
  if (os::is_logged(level)) os::log(level, "{}: {}", name_of(qp.number()), explain());
} catch (const std::exception& error) {
  os::log(error.what());
}

}  // namespace

void ErrorLog::on_failed_send(Qp& qp, TransportError error) noexcept {
  say(LogLevel::warn, qp, [&] {
    const SendWqe& wqe = qp.sq().front();
    std::string detail;
    if (error == TransportError::bad_send_buffer)
      detail = why_refused(qp.sq().sges(qp.sq().head()), qp.accessor().protection,
                           needs_reply(wqe.operation) ? IBV_ACCESS_LOCAL_WRITE : 0);
    return fmt::format("{} with wr_id {} failed: {}", name_of(wqe.operation), wqe.wr_id,
                       detail.empty() ? reason_for(error) : detail);
  });
}

void ErrorLog::on_refusal(Qp& qp, const wire::Packet& request, TransportError error) noexcept {
  // A program that is right on an adapter fails here, so this is logged without --log.
  if (error == TransportError::bad_srq && qp.domain()->is_open_elsewhere())
    return say(LogLevel::error, qp, [&] {
      return fmt::format("{} refused: this process has no SRQ {:#x}, and {}",
                         name_of(request.info.operation), static_cast<std::uint32_t>(request.srq),
                         XrcDomain::is_not_shared);
    });
  const bool is_retried = error == TransportError::no_receive && is_reliable(qp.service());
  say(is_retried ? LogLevel::info : LogLevel::warn, qp, [&] {
    const std::string detail = detail_of(qp, request, error);
    return fmt::format("{} refused: {}", name_of(request.info.operation),
                       detail.empty() ? reason_for(error) : detail);
  });
}

void ErrorLog::on_lost_cq(Qp& qp) noexcept {
  say(LogLevel::warn, qp,
      [] { return "its CQ has overrun or failed; poll it sooner, or create a larger one"; });
}

std::string ErrorLog::detail_of(Qp& qp, const wire::Packet& request, TransportError error) const {
  const unsigned right = Responder::remote_access(request.info.operation, request.feth);
  if (error == TransportError::operation_disabled)
    return fmt::format("qp_access_flags lacks {}; add it on the way to INIT",
                       name_of_rights(right));
  if (error == TransportError::bad_qkey)
    return fmt::format("its Q_Key is {:#x}, and the QP's is {:#x}",
                       static_cast<std::uint32_t>(request.deth.qkey), qp.attr().qkey);
  if (error == TransportError::bad_rkey && request.info.has(wire::part::feth) &&
      request.feth.level == wire::Feth::Level::region)
    return why_refused(request.reth.rkey, std::nullopt, qp.accessor().protection, right);
  if (error == TransportError::bad_rkey && request.info.has(wire::part::reth))
    return why_refused(request.reth.rkey, Range{request.reth.address, request.reth.length},
                       qp.accessor().protection, right);
  if (error == TransportError::bad_rkey && request.info.has(wire::part::atomic_eth))
    return why_refused(request.atomic.rkey, Range{request.atomic.address, atomic_size},
                       qp.accessor().protection, right);
  if (error == TransportError::bad_receive_buffer)
    return why_refused(qp.rq().sges(qp.rq().head()), qp.receive_protection(),
                       IBV_ACCESS_LOCAL_WRITE);
  if (error == TransportError::receive_too_short)
    return fmt::format("the receive with wr_id {} is too short; post a longer one{}",
                       qp.rq().front().wr_id,
                       qp.type() == IBV_QPT_UD ? ", with 40 bytes for the GRH" : "");
  return {};
}

std::string ErrorLog::why_refused(std::span<const ibv_sge> list, Protection protection,
                                  unsigned access) const {
  for (const auto& [address, length, lkey] : list)
    if (std::string reason =
            why_refused(wire::Key{lkey}, Range{address, length}, protection, access);
        length != 0 && !reason.empty())
      return reason;
  return {};
}

std::string ErrorLog::why_refused(wire::Key key, std::optional<Range> range, Protection protection,
                                  unsigned access) const {
  const auto number = static_cast<std::uint32_t>(key);
  const Ref<Mr> mr = objects_.mrs.find(handle_of<Mr>(objects_.keys, key));
  if (!mr || mr->key() != key)
    return fmt::format("no MR has the key {:#x}, and no window grants it", number);
  if (mr->protection() != protection) return fmt::format("MR {:#x} is in another PD", number);
  if (const unsigned lacking = access & ~mr->attributes().access)
    return fmt::format("MR {:#x} lacks {}; register it with that", number, name_of_rights(lacking));
  const Range whole = mr->attributes().range();
  if (!range || whole.contains(*range)) return {};
  if (range->start < whole.start)
    return fmt::format("address {:#x} lies before MR {:#x}, which starts at {:#x}", range->start,
                       number, whole.start);
  const std::uint64_t first = range->start - whole.start;
  return fmt::format("bytes {}..{} run past MR {:#x} ({} bytes)", first, first + range->length - 1,
                     number, whole.length);
}

void ErrorLog::on_refused_post(const Qp& qp, const char* verb, std::uint64_t wr_id,
                               const char* reason) noexcept {
  say(LogLevel::warn, qp,
      [&] { return fmt::format("{} refused wr_id {}: {}", verb, wr_id, reason); });
}

void ErrorLog::on_modified(const Qp& qp, ibv_qp_state before) noexcept {
  if (qp.state() == before) return;
  say(LogLevel::info, qp, [&] {
    std::string step = fmt::format("{} to {}", name_of(before), name_of(qp.state()));
    if (qp.state() != IBV_QPS_RTR || qp.type() == IBV_QPT_UD) return step;
    return fmt::format("{}, with {} at {}", step, name_of(wire::Qpn{qp.attr().dest_qp_num}),
                       name_of(qp.attr().ah_attr));
  });
}

}  // namespace verbena

#include "admin/event_injector.hpp"

namespace verbena {
namespace {

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

std::string EventInjector::inject(const InjectRequest& request) {
  using enum InjectRequest::Kind;
  if (request.kind == qp_fatal) {
    const std::size_t count = fail(find_qps(request.qp), TransportError::qp_fatal);
    if (count == 0) throw Error{ENOENT, "it has no QP to fail, outside RESET and ERR"};
    return counted(count, "QP") + " failed";
  }
  if (request.kind == cq_error) {
    const std::size_t count = fail_cqs(request.qp);
    if (count == 0) throw Error{ENOENT, "it has no CQ to fail"};
    return counted(count, "CQ") + " failed";
  }
  if (request.kind == device_fatal) {
    ++device_failures_;
    const std::size_t count = fail(find_qps(), TransportError::device_fatal);
    port_.raise_device_fatal();
    cm_.on_device_failure();
    return fmt::format("the device failed, with {}", counted(count, "QP"));
  }
  port_.set_enabled(request.kind == port_up);
  return port_.current()->is_active() ? "the port is up" : "the port is down";
}

std::vector<Ref<Qp>> EventInjector::find_qps(std::optional<wire::Qpn> number) {
  std::vector<Ref<Qp>> qps;
  for (const Handle<Qp> handle : objects_.qps.handles())
    if (Ref<Qp> qp = objects_.qps.find(handle); qp && (!number || qp->number() == number))
      qps.push_back(std::move(qp));
  if (number && qps.empty())
    throw Error{ENOENT, "it has no QP {:#x}", static_cast<std::uint32_t>(*number)};
  return qps;
}

std::size_t EventInjector::fail(std::span<const Ref<Qp>> qps, TransportError error) {
  return std::ranges::count_if(qps, [&](const Ref<Qp>& qp) {
    return lanes_[qp->lane()]->update([&](Scheduler& scheduler, Links&) {
      if (qp->state() == IBV_QPS_RESET || qp->state() == IBV_QPS_ERR) return false;
      scheduler.fail(*qp, error);
      return true;
    });
  });
}

// Every QP that uses a failed CQ fails too.
std::size_t EventInjector::fail_cqs(std::optional<wire::Qpn> number) {
  const std::vector<Ref<Qp>> named = find_qps(number);
  std::size_t count = 0;
  for (const Handle<Cq> handle : objects_.cqs.handles())
    if (const Ref<Cq> cq = objects_.cqs.find(handle);
        cq && (!number || named.front()->completes_on(*cq)) && cq->fail())
      ++count;

  std::vector<Ref<Qp>> qps = find_qps();
  std::erase_if(qps, [](const Ref<Qp>& qp) { return !qp->has_lost_a_cq(); });
  fail(qps, TransportError::cq_overrun);
  return count;
}

}  // namespace verbena

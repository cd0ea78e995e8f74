#pragma once

#include <string>

#include "transport/task_context.hpp"

namespace verbena {

// Logs why work requests fail, mostly at the levels that need --log. Every method runs under the
// lock of the QP's lane.
class ErrorLog final : public ErrorObserver {
 public:
  explicit ErrorLog(Objects& objects) : objects_{objects} {}

  void on_failed_send(Qp& qp, TransportError error) noexcept override;
  void on_refusal(Qp& qp, const wire::Packet& request, TransportError error) noexcept override;
  void on_lost_cq(Qp& qp) noexcept override;
  void on_modified(const Qp& qp, ibv_qp_state before) noexcept override;
  void on_refused_post(const Qp& qp, const char* verb, std::uint64_t wr_id,
                       const char* reason) noexcept override;

 private:
  // Both overloads explain why the memory access is refused, or return "" if it is allowed.
  std::string why_refused(wire::Key key, std::optional<Range> range, Protection protection,
                          unsigned access) const;
  std::string why_refused(std::span<const ibv_sge> list, Protection protection,
                          unsigned access) const;
  std::string detail_of(Qp& qp, const wire::Packet& request, TransportError error) const;

  Objects& objects_;
};

}  // namespace verbena

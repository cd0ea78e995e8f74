#pragma once

#include <optional>

#include "transport/qp_tasks.hpp"
#include "transport/unreliable/unreliable_requester.hpp"
#include "transport/unreliable/unreliable_responder.hpp"

namespace verbena {

// Runs the requester and the responder of a UC or UD QP.
class UnreliableTasks final : public QpTasks {
 public:
  // `attr` is what the QP is about to be given, on its way to RTR.
  UnreliableTasks(Ref<Qp> reference, const ibv_qp_attr& attr, TaskContext& lane_context,
                  std::unique_ptr<wire::Path> first_path);

  void modify(const ibv_qp_attr& attr, std::unique_ptr<wire::Path> new_path) override;
  void on_packet(const wire::Packet& packet, const wire::Route& route, bool may_wait) override {
    if (admit(packet)) responder_.on_request(packet, route, may_wait);
  }
  TaskResult run() override;
  void stop() override { responder_.stop(); }
  void report_psns(ibv_qp_attr& attr) const override;

 private:
  bool has_outstanding_request() const override {
    return requester_ && requester_->has_outstanding_request();
  }

  UnreliableResponder responder_;
  std::optional<UnreliableRequester> requester_;  // From RTS on.
};

}  // namespace verbena

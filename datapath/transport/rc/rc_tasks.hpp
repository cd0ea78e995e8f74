#pragma once

#include <optional>

#include "transport/qp_tasks.hpp"
#include "transport/rc/completer.hpp"
#include "transport/rc/completion_delay.hpp"
#include "transport/rc/rc_responder.hpp"
#include "transport/rc/requester.hpp"

namespace verbena {

// Runs the requester, completer and responder of an RC or XRC QP.
class RcTasks final : public QpTasks {
 public:
  // `attr` is what the QP is about to be given, on its way to RTR.
  RcTasks(Ref<Qp> reference, const ibv_qp_attr& attr, TaskContext& lane_context,
          std::unique_ptr<wire::Path> first_path);

  void modify(const ibv_qp_attr& attr, std::unique_ptr<wire::Path> new_path) override;
  void on_packet(const wire::Packet& packet, const wire::Route& route, bool may_wait) override;
  void on_receipt(const wire::Receipt& receipt) override;
  void on_post() override;
  bool allows_batching() override { return path->allows_batching(); }
  TaskResult run() override;
  void stop() override;
  bool awaits_transmit() const override;
  void on_transmitted() override;
  Time deadline() const override;
  void report_psns(ibv_qp_attr& attr) const override;

 private:
  // The two tasks that serve the send queue. They start at RTS.
  struct SendSide {
    SendSide(QpTasks& tasks, AwaitedReplies& awaited, std::shared_ptr<SharedWindow> shared_window)
        : requester{tasks, awaited, std::move(shared_window)}, completer{tasks, requester} {}
    Requester requester;
    Completer completer;
  };

  bool has_outstanding_request() const override {
    return send_side_ && send_side_->requester.has_outstanding_request();
  }

  [[gnu::noinline]] void on_congestion_mark(const wire::Packet& packet);
  void on_response(const wire::Packet& packet);
  bool ends_the_only_write(const wire::Packet& packet) const;
  // Completes a WRITE whose completion is being delayed.
  void complete_delayed_write();
  TaskResult run_send_side();

  RcResponder responder_;
  AwaitedReplies awaited_replies_{0};
  std::shared_ptr<SharedWindow> shared_window_;  // Null if the path cannot be overrun.
  std::optional<SendSide> send_side_;
  CompletionDelay completion_delay_;
  Time next_cnp_ = Time::min();
};

}  // namespace verbena

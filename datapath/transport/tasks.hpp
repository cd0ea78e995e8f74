#pragma once

#include <memory>
#include <optional>

#include "transport/completer.hpp"
#include "transport/connection.hpp"
#include "transport/requester.hpp"
#include "transport/responder.hpp"

namespace verbena {

// The requester, completer and responder of one QP. They exist from RTR until RESET or destroy, and
// hold a reference for all that time, so no packet, timer or turn can outlive the QP.
class Tasks {
 public:
  // `attr` is what the QP is about to be given, on its way to RTR.
  Tasks(Ref<Qp> qp, const ibv_qp_attr& attr, World& world, std::unique_ptr<wire::Path> path);
  Tasks(const Tasks&) = delete;

  void start_sending();
  void on_packet(const wire::Packet& packet);
  void on_post();
  Pause run();
  // Sends an ACK that was being held back, before the QP stops answering.
  void settle();

  // When to run even if nothing happens.
  Time deadline();
  // Replaces the first PSNs in `attr` with the current ones.
  void report_psns(ibv_qp_attr& attr) const;

 private:
  struct Sender {
    explicit Sender(Connection& connection)
        : requester{connection}, completer{connection, requester} {}
    Requester requester;
    Completer completer;
  };

  bool is_live() const { return qp_->state() != IBV_QPS_ERR; }
  Pause run_sender();

  Ref<Qp> qp_;
  Connection connection_;
  Responder responder_;
  std::optional<Sender> sender_;
  bool established_ = false;
};

}  // namespace verbena

#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "transport/connection.hpp"
#include "transport/rc/rc_tasks.hpp"
#include "transport/unreliable/unreliable_requester.hpp"
#include "transport/unreliable/unreliable_responder.hpp"

namespace verbena {

// The tasks of one QP, of any service. They exist from RTR until RESET or destroy, and hold a
// reference for all that time, so no packet, timer or turn can outlive the QP.
class Tasks {
 public:
  // `attr` is what the QP is about to be given, on its way to RTR.
  Tasks(Ref<Qp> qp, const ibv_qp_attr& attr, World& world, std::unique_ptr<wire::Path> path);
  Tasks(const Tasks&) = delete;

  Qp& qp() const { return connection_.qp; }

  // For every later modify. `path` is null unless the QP gets a new one. If this throws, nothing
  // has changed.
  void modify(const ibv_qp_attr& attr, std::unique_ptr<wire::Path> path);

  // Whether the packet is of the QP's service, and goes in a direction that the QP takes.
  bool accepts(const wire::Packet& packet) const;
  void on_packet(const wire::Packet& packet, const wire::Route& route, bool may_wait);
  void on_receipt(const wire::Receipt& receipt);
  void on_post();
  bool lets_posts_wait() { return reliable() && connection_.path->lets_posts_wait(); }
  Pause run();
  // For a QP that is in ERR or about to go.
  [[gnu::noinline]] void stop();

  // Whether the program is to be shown something once the link has sent what it has lent.
  bool awaits_flush();
  void on_flushed();
  bool is_live() const { return qp().state() != IBV_QPS_ERR; }

  // When to run even if nothing happens.
  Time deadline();
  // Replaces the first PSNs in `attr` with the current ones.
  void report_psns(ibv_qp_attr& attr) const;

 private:
  struct UnreliableTasks {
    UnreliableTasks(Connection& connection, const ibv_qp_attr& attr)
        : responder{connection, attr} {}

    UnreliableResponder responder;
    std::optional<UnreliableRequester> requester;
  };
  using Either = std::variant<ReliableTasks, UnreliableTasks>;

  Either make_tasks(const ibv_qp_attr& attr);
  std::unique_ptr<wire::Path> adapt(std::unique_ptr<wire::Path> path, World& world) const;
  ReliableTasks* reliable() { return std::get_if<ReliableTasks>(&tasks_); }
  UnreliableTasks& unreliable() { return *std::get_if<UnreliableTasks>(&tasks_); }
  bool has_request_under_way();
  [[gnu::noinline]] void flush();

  Ref<Qp> qp_;
  Connection connection_;
  Either tasks_;
  bool established_ = false;
  bool is_cq_loss_told_ = false;
};

}  // namespace verbena

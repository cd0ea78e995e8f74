#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>

#include "objects/cq.hpp"
#include "objects/event.hpp"
#include "objects/pd.hpp"
#include "objects/pooled.hpp"
#include "objects/qp_attributes.hpp"
#include "objects/work_queue.hpp"

namespace verbena {

// A reliable connected queue pair, as the verbs see it: two work queues and their attributes. The
// protocol's state is in its tasks. Whatever can change here is covered by its lane's lock.
class Qp {
 public:
  struct Attributes {
    Dependency<Pd> pd;
    Dependency<Cq> send_cq;
    Dependency<Cq> recv_cq;
    ibv_qp_cap cap{};
    bool signal_all = false;
    Listener async;
  };

  struct Number {
    wire::Qpn qpn{};
    std::shared_ptr<const void> lease;  // Keeps other processes from using it.
  };

  Qp(Number number, Attributes attributes);

  wire::Qpn number() const { return number_.qpn; }
  const Pd& pd() const { return *pd_; }
  unsigned lane() const { return lane_; }
  bool signals_all() const { return signal_all_; }
  // At least what was asked for.
  ibv_qp_cap cap() const;

  const ibv_qp_attr& attr() const { return attr_; }
  ibv_qp_state state() const { return attr_.qp_state; }
  std::uint32_t mtu() const { return bytes_of(attr_.path_mtu); }
  // Takes attributes that `modified` has checked.
  void apply(const ibv_qp_attr& attr);

  // Each posts a list, and returns 0 or the errno of the request that it leaves in `refused`.
  // Those before that one stay posted, unless `all_or_none` is set.
  int post(ibv_send_wr* list, ibv_send_wr*& refused, bool all_or_none = false);
  int post(ibv_recv_wr* list, ibv_recv_wr*& refused);
  SendQueue& sq() { return sq_; }
  ReceiveQueue& rq() { return rq_; }

  // Each retires the oldest request of its queue.
  void complete_send(ibv_wc_status status);
  void complete_receive(ibv_wc completion, bool solicited = false);

  void raise(ibv_event_type event) const { async_.raise(event); }
  // The one way in which the transport changes a QP's state. Only RESET leads out again.
  void enter_error() { attr_.qp_state = attr_.cur_qp_state = IBV_QPS_ERR; }
  void flush();
  // After RESET or destroy, the program must meet no completion of the old connection.
  void purge_completions();

 private:
  void push(Cq& cq, const ibv_wc& completion, bool solicited);

  const Number number_;
  const Dependency<Pd> pd_;
  const Dependency<Cq> send_cq_;
  const Dependency<Cq> recv_cq_;
  const unsigned lane_;
  const bool signal_all_;
  const Listener async_;
  ibv_qp_attr attr_{};
  SendQueue sq_;
  ReceiveQueue rq_;
};

}  // namespace verbena

#pragma once

#include <boost/container/small_vector.hpp>
#include <infiniband/verbs.h>

#include <cstdint>
#include <vector>

#include "base/counters.hpp"
#include "base/registration.hpp"
#include "memory/pd.hpp"
#include "objects/cq.hpp"
#include "objects/event.hpp"
#include "objects/qp_attributes.hpp"
#include "objects/receive_queue.hpp"
#include "objects/send_queue.hpp"
#include "objects/srq.hpp"
#include "objects/transport_error.hpp"

namespace verbena {

// A queue pair, as the verbs see it: two work queues and their attributes. The protocol's state is
// in its tasks. Whatever can change here is covered by its lane's lock.
class Qp {
 public:
  // A holder of the QP. Only an XRC receive QP can have several, through ibv_open_qp.
  struct Opener {
    Listener async;
    Dependency<Xrcd> xrcd;
  };

  // An XRC send QP has no receive side, and an XRC receive QP has nothing but its domain.
  struct Attributes {
    ibv_qp_type type = IBV_QPT_RC;
    Dependency<Pd> pd;
    Dependency<Cq> send_cq;
    Dependency<Cq> recv_cq;
    Dependency<Srq> srq;
    ibv_qp_cap cap{};
    bool signal_all = false;
    Opener creator;

    unsigned lane() const { return send_cq ? send_cq->home_lane() : creator.xrcd->domain->lane; }
  };

  struct Number {
    wire::Qpn qpn{};
    Registration claim;  // Keeps other processes from using it.
  };

  Qp(Number number, Attributes attributes, const Limits& limits);

  wire::Qpn number() const { return number_.qpn; }
  ibv_qp_type type() const { return type_; }
  wire::Service service() const { return service_; }
  unsigned lane() const { return lane_; }
  const XrcDomain* domain() const { return domain_; }
  bool completes_on(const Cq& cq) const { return send_cq_.get() == &cq || recv_cq_.get() == &cq; }
  bool has_lost_a_cq() const {
    return (send_cq_ && send_cq_->has_failed()) || (recv_cq_ && recv_cq_->has_failed());
  }
  bool signals_all() const { return signal_all_; }
  // At least what was asked for.
  ibv_qp_cap cap() const;

  const ibv_qp_attr& attr() const { return attr_; }
  ibv_qp_state state() const { return attr_.qp_state; }
  // Takes attributes that `modified` has checked.
  void apply(const ibv_qp_attr& attr);

  // Each posts a list, and returns 0 or the errno of the request that it leaves in `refused`.
  int post(ibv_send_wr* list, ibv_send_wr*& refused, Posting posting = Posting::list);
  int post(ibv_recv_wr* list, ibv_recv_wr*& refused);
  SendQueue& sq() { return sq_; }
  // With an SRQ, this holds the one receive that the QP has borrowed.
  ReceiveQueue& rq() { return rq_; }
  // False if there is no receive for a message to use.
  bool claim_receive() {
    if (is_reliable(service_) && held_.size() == held_.capacity() && !grow_held()) [[unlikely]]
      return false;
    return !rq_.empty() || (srq() && srq()->lend(rq_));
  }
  std::uint32_t unpolled_completions() const {
    const Cq* cq = receive_cq(xrc_srq_.get());
    return cq ? cq->size() : 0;
  }

  // The QP's SRQ. For XRC, the one that the latest request named.
  Srq* srq() const { return srq_ ? srq_.get() : xrc_srq_.get(); }
  // Any receive that was borrowed from the previous one is lost.
  void select_xrc_srq(Ref<Srq> srq);
  // Forgets an XRC SRQ that is being destroyed.
  void evict(const Srq& srq);

  // Whose keys may be used by requests from either end, and by receives.
  Accessor accessor() const {
    if (service_ == wire::Service::xrc) return {receive_protection()};
    return {protection_, number()};
  }
  Protection receive_protection() const { return srq() ? srq()->protection() : protection_; }

  // Each retires the oldest request of its queue.
  void complete_send(ibv_wc_status status = IBV_WC_SUCCESS);
  void complete_receive(ibv_wc_status status);
  // For a message that has arrived. `describe(ibv_wc&)` adds what it was. A reliable QP holds the
  // completion back until it is released.
  template <class Describe>
  void complete_receive(Describe describe, bool solicited) {
    if (!is_reliable(service_))
      return push_receive(take_receive(describe), solicited, xrc_srq_.get());
    HeldReceive& held = held_.emplace_back();
    take_receive(describe)(held.completion);
    held.solicited = solicited;
    held.xrc_srq = xrc_srq_.get();
  }

  bool holds_receives() const { return !held_.empty(); }
  // An ACK for all that it holds has been given to the link.
  void on_receives_acknowledged() { acknowledged_ = held_.size(); }
  bool has_acknowledged_receives() const { return acknowledged_ != 0; }
  void release_acknowledged_receives();
  [[gnu::noinline]] void release_all_receives();

  // The only ways in which the transport changes a QP's state. Each does what the fault table says.
  [[gnu::noinline]] void fail_send(TransportError error);
  [[gnu::noinline]] void fail_receive(TransportError error, bool uses_a_receive);
  // Flushes the queued requests, as the SQE and ERR states require. Receives that are held must be
  // released first.
  [[gnu::noinline]] void flush();
  // No request is under way any more.
  void on_send_queue_drained();

  [[gnu::noinline]] void raise(ibv_event_type event) const;
  void open(Opener opener) { openers_.push_back(std::move(opener)); }
  // False, with nothing changed, if that is the last opener.
  bool close(std::uint64_t element);

  QpCounters& counters() { return counters_; }
  std::size_t openers() const { return openers_.size(); }
  const Ref<Srq>& cached_srq() const { return xrc_srq_; }
  // As for every object that has dependencies. It visits empty ones too.
  void for_each_dependency(auto visit) const {
    visit(pd_);
    for (const Opener& opener : openers_) visit(opener.xrcd);
    visit(send_cq_);
    visit(recv_cq_);
    visit(srq_);
  }

 private:
  struct HeldReceive {
    ibv_wc completion{};
    bool solicited = false;
    Srq* xrc_srq = nullptr;  // Destroying it releases this.
  };

  // Retires the oldest receive, and returns a function that writes its completion.
  template <class Describe>
  auto take_receive(Describe describe) {
    const std::uint64_t id = rq_.front().wr_id;
    rq_.pop();
    return [this, describe, id](ibv_wc& completion) {
      completion.wr_id = id;
      completion.opcode = IBV_WC_RECV;
      completion.qp_num = static_cast<std::uint32_t>(number());
      describe(completion);
    };
  }
  template <class Fill>
  void push_receive(Fill fill, bool solicited, Srq* xrc_srq) {
    if (!receive_cq(xrc_srq)->push(fill, solicited)) [[unlikely]]
      on_receive_cq_overrun(xrc_srq);
  }
  [[gnu::noinline]] bool grow_held();
  Cq* receive_cq(const Srq* xrc_srq) const { return xrc_srq ? xrc_srq->cq() : recv_cq_.get(); }
  void enter(const Reaction& reaction);
  [[gnu::noinline]] void on_cq_overrun();
  [[gnu::noinline]] void on_receive_cq_overrun(Srq* xrc_srq);

  const Number number_;
  const ibv_qp_type type_;
  const wire::Service service_;
  const unsigned lane_;
  const Dependency<Pd> pd_;
  const Dependency<Cq> send_cq_;
  const Dependency<Cq> recv_cq_;
  const Dependency<Srq> srq_;
  const Protection protection_;
  const XrcDomain* const domain_;  // The openers keep it alive.
  const bool signal_all_;
  boost::container::small_vector<Opener, 1> openers_;
  Ref<Srq> xrc_srq_;  // A cached reference, which destroying the SRQ evicts.
  ibv_qp_attr attr_{};
  bool last_wqe_reached_ = false;
  SendQueue sq_;
  ReceiveQueue rq_;
  std::vector<HeldReceive> held_;
  std::size_t acknowledged_ = 0;  // How many of those.
  QpCounters counters_;
};

}  // namespace verbena

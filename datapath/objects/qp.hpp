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

// A queue pair, as the verbs see it: two work queues and their attributes. The protocol state is
// kept separately, in QpTasks. Every mutable member is protected by the lock of the QP's lane.
class Qp {
 public:
  // One open handle to the QP. Only an XRC receive QP can have several, through ibv_open_qp.
  struct Opener {
    Listener async;
    Dependency<Xrcd> xrcd;
  };

  // The arguments for creating a QP. An XRC send QP has no receive CQ or SRQ. An XRC receive QP has
  // no PD, CQ or SRQ, but only its XRC domain.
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
    Registration claim;  // Keeps other processes from using this QP number.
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
  // The QP's actual capacities, which are at least those that the program asked for.
  ibv_qp_cap cap() const;

  const ibv_qp_attr& attr() const { return attr_; }
  ibv_qp_state state() const { return attr_.qp_state; }
  // Stores attributes that `modified` (in qp_attributes.hpp) has already validated.
  void apply(const ibv_qp_attr& attr);

  // Both post a list of work requests. They return 0, or return an errno and point `refused` at the
  // first request that failed.
  int post(ibv_send_wr* list, ibv_send_wr*& refused, Posting posting = Posting::list);
  int post(ibv_recv_wr* list, ibv_recv_wr*& refused);
  SendQueue& sq() { return sq_; }
  // If the QP uses an SRQ, this queue holds only the one receive that the QP has taken from the
  // SRQ.
  ReceiveQueue& rq() { return rq_; }
  // Makes sure that `rq()` has a receive for an incoming message, taking one from the SRQ if
  // necessary. Returns false if there is none, or if there is no memory to hold back its
  // completion.
  bool claim_receive() {
    if (is_reliable(service_) && held_.size() == held_.capacity() && !grow_held()) [[unlikely]]
      return false;
    return !rq_.empty() || (srq() && srq()->lend(rq_));
  }
  std::uint32_t unpolled_completions() const {
    const Cq* cq = receive_cq(xrc_srq_.get());
    return cq ? cq->size() : 0;
  }

  // Returns the QP's SRQ, or null. For XRC, this is the SRQ that the latest request named.
  Srq* srq() const { return srq_ ? srq_.get() : xrc_srq_.get(); }
  // Switches to another XRC SRQ. Any receive that was taken from the previous SRQ is discarded.
  void select_xrc_srq(Ref<Srq> srq);
  // Drops every reference to an XRC SRQ that is being destroyed.
  void evict(const Srq& srq);

  // `accessor` gives the PD and QP against which the keys of local and remote requests are checked.
  // `receive_protection` gives the PD against which the L_Keys of receives are checked.
  const Accessor& accessor() const { return accessor_; }
  Protection receive_protection() const { return srq() ? srq()->protection() : protection_; }

  // Both complete the oldest request of their queue, and remove it.
  void complete_send(ibv_wc_status status = IBV_WC_SUCCESS);
  void complete_receive(ibv_wc_status status);
  // Completes the oldest receive with a message that has arrived. `describe(ibv_wc&)` fills in the
  // fields that describe the message. A reliable QP holds the completion back from the CQ until one
  // of the `release_` functions is called, which is normally after the link has sent the ACK.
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
  // Records that an ACK which covers all held receives has been handed to the link.
  void on_receives_acknowledged() { acknowledged_ = held_.size(); }
  bool has_acknowledged_receives() const { return acknowledged_ != 0; }
  void release_acknowledged_receives();
  [[gnu::noinline]] void release_all_receives();

  // The transport changes a QP's state only through these two functions. Each sets the state, and
  // reports the completion or event, that `error_table` gives for the error.
  [[gnu::noinline]] void fail_send(TransportError error);
  [[gnu::noinline]] void fail_receive(TransportError error, bool uses_a_receive);
  // Flushes the queued requests, as the SQE and ERR states require. Receives that are held must be
  // released first.
  [[gnu::noinline]] void flush();
  // Called in SQD once no request is outstanding. Raises IBV_EVENT_SQ_DRAINED if it was requested.
  void on_send_queue_drained();

  [[gnu::noinline]] void raise(ibv_event_type event) const;
  void open(Opener opener) { openers_.push_back(std::move(opener)); }
  // Removes the opener that `element` identifies. Returns false, and changes nothing, if that is
  // the last opener.
  bool close(std::uint64_t element);

  QpCounters& counters() { return counters_; }
  std::size_t openers() const { return openers_.size(); }
  const Ref<Srq>& cached_srq() const { return xrc_srq_; }
  // Calls `visit` on each Dependency, including empty ones. Every object that has dependencies has
  // such a function.
  void for_each_dependency(auto visit) const {
    visit(pd_);
    for (const Opener& opener : openers_) visit(opener.xrcd);
    visit(send_cq_);
    visit(recv_cq_);
    visit(srq_);
  }

 private:
  // A receive completion that is held back until its message has been acknowledged.
  struct HeldReceive {
    ibv_wc completion{};
    bool solicited = false;
    Srq* xrc_srq = nullptr;  // Destroying this SRQ first releases the completion. See `evict`.
  };

  // Removes the oldest receive, and returns a function that writes its completion.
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
  Accessor make_accessor() const {
    if (service_ == wire::Service::xrc) return {receive_protection()};
    return {protection_, number()};
  }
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
  // Stored, since building an Accessor for each packet is slow. `select_xrc_srq` updates it.
  Accessor accessor_ = make_accessor();
  ibv_qp_attr attr_{};
  bool last_wqe_reached_ = false;
  SendQueue sq_;
  ReceiveQueue rq_;
  std::vector<HeldReceive> held_;
  // How many entries at the front of `held_` have been acknowledged.
  std::size_t acknowledged_ = 0;
  QpCounters counters_;
};

}  // namespace verbena

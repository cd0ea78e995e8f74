#pragma once

#include <infiniband/verbs.h>

#include <optional>

#include "base/limits.hpp"
#include "memory/pd.hpp"
#include "objects/cq.hpp"
#include "objects/event.hpp"
#include "objects/receive_queue.hpp"
#include "objects/xrcd.hpp"
#include "wire/headers.hpp"

namespace verbena {

class Srq;

// Allocates the numbers of XRC SRQs. An SRQ's number is the stem (upper 24 bits) of its key.
using SrqNumbers = KeyTable<Handle<Srq>>;

// A shared receive queue. QPs on several lanes may take receives from it, so it has its own lock.
class Srq {
 public:
  struct Attributes {
    Dependency<Pd> pd;
    // Only an XRC SRQ has an XRC domain and a CQ. An XRC receive QP has no PD or CQ of its own, and
    // uses those of the SRQ.
    Dependency<Xrcd> xrcd;
    Dependency<Cq> cq;
    QueueSize size;
    Listener async;
  };

  Srq(SrqNumbers::Lease number, Attributes attributes, const Limits& limits);

  wire::Srqn number() const { return wire::Srqn{SrqNumbers::stem(number_.key())}; }
  Protection protection() const { return pd_->protection(); }
  // Null unless it is an XRC SRQ.
  const XrcDomain* domain() const { return xrcd_ ? xrcd_->domain.get() : nullptr; }
  Cq* cq() const { return cq_.get(); }
  void for_each_dependency(auto visit) const {
    visit(pd_);
    visit(xrcd_);
    visit(cq_);
  }

  ibv_srq_attr query();
  // Applies every change that the ibv_srq_attr_mask asks for, or throws a Refusal and applies none.
  void modify(const ibv_srq_attr& wanted, unsigned mask);
  int post(ibv_recv_wr* list, ibv_recv_wr*& refused);
  const char* last_refusal();

  std::uint32_t size();
  bool has_receives() { return size() != 0; }
  // Moves the oldest receive to `to`, the receive queue of the QP on which a message has arrived.
  // Returns false if the SRQ is empty.
  bool lend(ReceiveQueue& to);
  // Puts the SRQ into the error state, in which posts fail. Called when the SRQ's CQ has overrun.
  void fail();

 private:
  ReceiveQueue make_queue(const QueueSize& size) const;

  const SrqNumbers::Lease number_;
  const Dependency<Pd> pd_;
  const Dependency<Xrcd> xrcd_;
  const Dependency<Cq> cq_;
  const Listener async_;
  const Limits& limits_;

  Sync::Mutex mutex_;
  ReceiveQueue queue_;
  std::uint32_t low_mark_ = 0;  // The srq_limit. The limit event is armed unless this is 0.
  bool has_failed_ = false;
};

}  // namespace verbena

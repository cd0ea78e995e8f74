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

// The stem of such a key is the number of an XRC SRQ.
using SrqNumbers = KeyTable<Handle<Srq>>;

// A shared receive queue. QPs of several lanes may draw on it, so it has a lock of its own.
class Srq {
 public:
  struct Attributes {
    Dependency<Pd> pd;
    // An XRC SRQ has these two, and stands in for the QP that has no PD or CQ of its own.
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
  // Does all that the ibv_srq_attr_mask asks for, or throws a Refusal and does nothing.
  void modify(const ibv_srq_attr& wanted, unsigned mask);
  int post(ibv_recv_wr* list, ibv_recv_wr*& refused);
  const char* last_refusal();

  std::uint32_t size();
  bool has_receives() { return size() != 0; }
  // Hands the oldest receive to the QP that a message has reached. False if there is none.
  bool lend(ReceiveQueue& to);
  // For when its CQ has overrun. It takes no more receives.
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
  std::uint32_t low_mark_ = 0;  // The srq_limit. It is armed unless it is 0.
  bool has_failed_ = false;
};

}  // namespace verbena

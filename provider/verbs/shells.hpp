#pragma once

#include <memory>

#include "abi/driver.hpp"
#include "verbs/context.hpp"
#include "verbs/wr_batch.hpp"

namespace verbena::provider {

// Shells of the control path hold a handle. Those of the data path hold a Ref, so that posting and
// polling need no lookup; destroy evicts it like any other cached Ref.

struct PdShell final : ibv_pd, Shell {
  static PdShell& of(ibv_pd* pd) { return *static_cast<PdShell*>(pd); }
  PdShell() : ibv_pd{} {}
  void destroy_object(Engine& engine) override { engine.dealloc_pd(object); }

  Handle<Pd> object;
};

struct MrShell final : abi::Mr, Shell {
  static MrShell& of(ibv_mr* mr) { return *static_cast<MrShell*>(mr); }
  MrShell() : abi::Mr{} {}
  void destroy_object(Engine& engine) override { engine.dereg_mr(object); }

  Handle<verbena::Mr> object;
};

struct CqShell final : ibv_cq, Shell {
  static CqShell& of(ibv_cq* cq) { return *static_cast<CqShell*>(cq); }
  CqShell() : ibv_cq{} {}
  std::uint64_t element() const { return reinterpret_cast<std::uintptr_t>(as_ibv()); }
  const ibv_cq* as_ibv() const { return this; }

  void destroy_object(Engine& engine) override {
    engine.destroy(object);
    if (channel_events) delivered_events = channel_events->forget(element());
  }
  void drain_events(EventQueue& async_events) override {
    wait_for_acknowledgements(*this, comp_events_completed, delivered_events);
    wait_for_acknowledgements(*this, async_events_completed, async_events.forget(element()));
  }

  Ref<Cq> object;
  std::shared_ptr<EventQueue> channel_events;
  std::uint32_t delivered_events = 0;
};

struct QpShell final : abi::Qp, Shell {
  static QpShell& of(ibv_qp_ex* qp) { return *static_cast<QpShell*>(qp); }
  static QpShell& of(ibv_qp* qp) { return of(reinterpret_cast<ibv_qp_ex*>(qp)); }
  QpShell() : abi::Qp{} {}

  void destroy_object(Engine& engine) override { engine.destroy(object); }
  void drain_events(EventQueue& async_events) override {
    wait_for_acknowledgements(qp_base, qp_base.events_completed,
                              async_events.forget(reinterpret_cast<std::uintptr_t>(&qp_base)));
  }

  Ref<verbena::Qp> object;
  Lane* lane = nullptr;
  std::unique_ptr<WrBatch> batch;  // Only for the extended posting API.
};

}  // namespace verbena::provider

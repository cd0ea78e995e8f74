#pragma once

#include <memory>

#include "abi/driver.hpp"
#include "verbs/context.hpp"
#include "verbs/cq_cursor.hpp"
#include "verbs/wr_batch.hpp"

namespace verbena::provider {

// The verbs object for each ibv_* type. Those used only on the control path hold a Handle to the
// engine's object. Those used on the data path hold a Ref, so that posting and polling need no
// lookup. Destroying the object evicts that Ref like any other cached Ref.

template <class Public>
ibv_context* context_of(Public* object) {
  return object->context;
}
inline ibv_context* context_of(ibv_qp_ex* qp) { return qp->qp_base.context; }

// Throws the Refusal for a forked child that uses an object of its parent's.
[[noreturn]] void refuse_inherited();

// A verbs object that derives from `Public`, the ibv_* struct that the program sees. If libibverbs
// reads private fields after that struct, `Base` is the longer struct that has them.
template <class Self, class Public, class Base = Public>
struct VerbsObjectOf : Base, VerbsObject {
  // Returns the wrapper without the check for inheritance that `of` makes. Use it only for the
  // wrapper's own fields, because the engine's object may belong to the parent process.
  static Self& around(Public* object) { return static_cast<Self&>(*object); }
  static Self& of(Public* object) {
    if (around(object).is_inherited()) [[unlikely]]
      refuse_inherited();
    return around(object);
  }
  // A forked child's exit handlers may destroy objects that it has inherited. That succeeds without
  // doing anything, so the parent's objects are not affected.
  static int destroy(Public* object) {
    Self& wrapper = around(object);
    return wrapper.is_inherited() ? 0 : Context::of(context_of(object)).destroy(wrapper);
  }

  VerbsObjectOf() : Base{} {}
  // The value that identifies this object in events: the address of its ibv_* struct.
  std::uint64_t element() const {
    return reinterpret_cast<std::uintptr_t>(static_cast<const Public*>(this));
  }
};

struct VerbsTd final : VerbsObjectOf<VerbsTd, ibv_td> {
  void destroy_object(Engine& engine) override { require(engine.objects().tds.destroy(object)); }
  Handle<Td> object;
};

struct VerbsPd final : VerbsObjectOf<VerbsPd, ibv_pd> {
  // In a forked child, librdmacm keeps using the parent's PD. A PD has no state to carry over, so
  // an inherited one is replaced by a new one instead of being refused.
  static VerbsPd& of(ibv_pd* pd);

  void destroy_object(Engine& engine) override { require(engine.objects().pds.destroy(object)); }
  Handle<Pd> object;
  bool is_parent_domain = false;
};

struct VerbsXrcd final : VerbsObjectOf<VerbsXrcd, ibv_xrcd, abi::Xrcd> {
  void destroy_object(Engine& engine) override { require(engine.objects().xrcds.destroy(object)); }
  Handle<verbena::Xrcd> object;
};

struct VerbsMr final : VerbsObjectOf<VerbsMr, ibv_mr, abi::Mr> {
  void destroy_object(Engine& engine) override { engine.memory_verbs().dereg_mr(object); }
  Handle<verbena::Mr> object;
};

struct VerbsMw final : VerbsObjectOf<VerbsMw, ibv_mw> {
  void destroy_object(Engine& engine) override { engine.memory_verbs().dealloc_mw(object); }
  Handle<Mw> object;
};

struct VerbsDm final : VerbsObjectOf<VerbsDm, ibv_dm, abi::Dm> {
  void destroy_object(Engine& engine) override { verbena::destroy(engine.objects().dms, object); }
  Ref<verbena::Dm> object;
};

struct VerbsAh final : VerbsObjectOf<VerbsAh, ibv_ah, AhName> {
  void destroy_object(Engine& engine) override { verbena::destroy(engine.objects().ahs, object); }
};

// Serves both ibv_cq and ibv_cq_ex, because an ibv_cq_ex begins with the fields of an ibv_cq.
struct VerbsCq final : VerbsObjectOf<VerbsCq, ibv_cq_ex> {
  using VerbsObjectOf::of;
  static VerbsCq& of(ibv_cq* cq) { return of(reinterpret_cast<ibv_cq_ex*>(cq)); }

  void destroy_object(Engine& engine) override {
    verbena::destroy(engine.objects().cqs, object);
    if (channel_events) delivered_events = std::exchange(channel_events, {})->forget(element());
  }
  void drain_events(EventQueue& async_events) override {
    ibv_cq_ex& cq = *this;
    wait_for_acknowledgements(cq, comp_events_completed, delivered_events);
    wait_for_acknowledgements(cq, async_events_completed, async_events.forget(element()));
  }

  Ref<Cq> object;
  std::shared_ptr<EventQueue> channel_events;
  std::uint32_t delivered_events = 0;
  CqCursor cursor;
};

struct VerbsSrq final : VerbsObjectOf<VerbsSrq, ibv_srq, abi::Srq> {
  void destroy_object(Engine& engine) override { engine.destroy(object); }
  void drain_events(EventQueue& async_events) override {
    wait_for_acknowledgements<ibv_srq>(*this, events_completed, async_events.forget(element()));
  }

  Ref<verbena::Srq> object;
};

// Serves both ibv_qp and ibv_qp_ex, because an ibv_qp_ex begins with an ibv_qp.
struct VerbsQp final : VerbsObjectOf<VerbsQp, ibv_qp_ex, abi::Qp> {
  using VerbsObjectOf::of;
  static VerbsQp& of(ibv_qp* qp) { return of(reinterpret_cast<ibv_qp_ex*>(qp)); }

  void detach(Engine& owner) override { owner.multicast().detach_from_all(*object); }
  void destroy_object(Engine& owner) override { owner.destroy(object, element()); }
  void drain_events(EventQueue& async_events) override {
    wait_for_acknowledgements(qp_base, qp_base.events_completed, async_events.forget(element()));
  }

  Ref<verbena::Qp> object;
  Engine* engine = nullptr;        // Cached, to save a lookup in each post.
  std::unique_ptr<WrBatch> batch;  // Only for the extended posting API.
};

// Each returns the Dependency that a new object holds on an existing one, or an empty Dependency
// for a null pointer. Throws a Refusal if the existing object belongs to another context.
Dependency<Td> depend_on(ibv_context* context, ibv_td* td);
Dependency<Pd> depend_on(ibv_context* context, ibv_pd* pd);
Dependency<Xrcd> depend_on(ibv_context* context, ibv_xrcd* xrcd);
Dependency<Cq> depend_on(ibv_context* context, ibv_cq* cq);
Dependency<Srq> depend_on(ibv_context* context, ibv_srq* srq);

}  // namespace verbena::provider

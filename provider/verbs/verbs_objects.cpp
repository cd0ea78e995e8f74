#include "verbs/verbs_objects.hpp"

#include "os/log.hpp"

namespace verbena::provider {
namespace {

template <class T>
Handle<T> handle_in(const Ref<T>& object) {
  return object.handle();
}

template <class T>
Handle<T> handle_in(Handle<T> object) {
  return object;
}

template <class Wrapper, class Public, class T, class Pools>
Dependency<T> depend(ibv_context* context, Public* object, Pool<T> Pools::*pool) {
  if (!object) return {};
  require(object->context == context, "the object is another context's");
  return verbena::depend_on(Context::of(context).engine().objects().*pool,
                            handle_in(Wrapper::of(object).object));
}

}  // namespace

// The message is logged only once, because a program may poll in a loop.
void refuse_inherited() {
  constexpr const char* reason =
      "a forked child cannot use the QPs, CQs or MRs of its parent; create new ones after fork";
  static os::Once once;
  if (once.take()) os::log(reason);
  throw Refusal{EACCES, "{}", reason};
}

VerbsPd& VerbsPd::of(ibv_pd* pd) {
  VerbsPd& wrapper = around(pd);
  if (!wrapper.is_inherited() || wrapper.is_parent_domain) return VerbsObjectOf::of(pd);
  std::scoped_lock lock{Process::get().inheritance_mutex()};
  if (!wrapper.is_inherited()) return wrapper;
  Context& context = Context::of(pd->context);
  wrapper.object = Pd::create(context.engine().objects().pds, {}, context.id()).handle();
  context.adopt(std::unique_ptr<VerbsPd>{&wrapper})->renew();
  return wrapper;
}

Dependency<Td> depend_on(ibv_context* context, ibv_td* td) {
  return depend<VerbsTd>(context, td, &Objects::tds);
}

Dependency<Pd> depend_on(ibv_context* context, ibv_pd* pd) {
  return depend<VerbsPd>(context, pd, &Objects::pds);
}

Dependency<Xrcd> depend_on(ibv_context* context, ibv_xrcd* xrcd) {
  return depend<VerbsXrcd>(context, xrcd, &Objects::xrcds);
}

Dependency<Cq> depend_on(ibv_context* context, ibv_cq* cq) {
  return depend<VerbsCq>(context, cq, &Objects::cqs);
}

Dependency<Srq> depend_on(ibv_context* context, ibv_srq* srq) {
  return depend<VerbsSrq>(context, srq, &Objects::srqs);
}

}  // namespace verbena::provider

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

template <class ShellType, class Public, class T, class Pools>
Dependency<T> depend(ibv_context* context, Public* object, Pool<T> Pools::*pool) {
  if (!object) return {};
  require(object->context == context, "the object is another context's");
  return verbena::depend_on(Context::of(context).engine().objects().*pool,
                            handle_in(ShellType::of(object).object));
}

}  // namespace

// It is said once, since a program may poll in a loop.
void refuse_inherited() {
  constexpr const char* reason =
      "a forked child cannot use the QPs, CQs or MRs of its parent; create new ones after fork";
  static std::atomic<bool> is_said{false};
  if (!is_said.exchange(true)) os::log(reason);
  throw Refusal{EACCES, "{}", reason};
}

PdShell& PdShell::of(ibv_pd* pd) {
  PdShell& shell = around(pd);
  if (!shell.is_inherited() || shell.is_parent_domain) return ShellOf::of(pd);
  std::scoped_lock lock{Process::get().inheritance_mutex()};
  if (!shell.is_inherited()) return shell;
  Context& context = Context::of(pd->context);
  shell.object = Pd::create(context.engine().objects().pds).handle();
  context.adopt(std::unique_ptr<PdShell>{&shell})->renew();
  return shell;
}

Dependency<Td> depend_on(ibv_context* context, ibv_td* td) {
  return depend<TdShell>(context, td, &Objects::tds);
}

Dependency<Pd> depend_on(ibv_context* context, ibv_pd* pd) {
  return depend<PdShell>(context, pd, &Objects::pds);
}

Dependency<Xrcd> depend_on(ibv_context* context, ibv_xrcd* xrcd) {
  return depend<XrcdShell>(context, xrcd, &Objects::xrcds);
}

Dependency<Cq> depend_on(ibv_context* context, ibv_cq* cq) {
  return depend<CqShell>(context, cq, &Objects::cqs);
}

Dependency<Srq> depend_on(ibv_context* context, ibv_srq* srq) {
  return depend<SrqShell>(context, srq, &Objects::srqs);
}

}  // namespace verbena::provider

#include "verbs/context.hpp"

#include <sys/sysinfo.h>

#include "abi/driver.hpp"
#include "os/uncancellable.hpp"
#include "process/boundary.hpp"
#include "verbs/channel.hpp"
#include "verbs/ops/ops.hpp"

namespace verbena::provider {
namespace {

using OwnedFrame = std::unique_ptr<ibv_context, void (*)(ibv_context*)>;

void dispose(VerbsObject* wrapper) {
  std::unique_ptr<VerbsObject> owned{wrapper};
  if (check::is_on)
    or_errno([&] { check::Checker::get().keep(Registration::owning(std::move(owned))); });
}

void on_refused_rkey(wire::Key rkey) {
  or_errno([&] { check::Checker::get().on_refused_rkey(static_cast<std::uint32_t>(rkey)); });
}

void on_changed_buffer(wire::Qpn qpn, std::uint64_t wr_id) {
  or_errno(
      [&] { check::Checker::get().on_changed_buffer(static_cast<std::uint32_t>(qpn), wr_id); });
}

// Closes a context under --check. The Frame is never freed, so that later calls on the context's
// objects still reach the checker.
void checked_close(ibv_context* context) {
  if (os::CallScope::is_open()) return;
  const os::Uncancellable uncancellable;
  or_errno([&] {
    {
      const os::CallScope scope;
      if (!check::Checker::get().is_usable(context, "close_device", true)) return;
      Context::end(context);
      check::Checker::get().after_close(context);
    }
    for (const int fd : {context->cmd_fd, context->async_fd}) ::close(fd);
  });
}

}  // namespace

Context::Context(sysfs::Device device)
    : device_{device}, engine_{Process::get().engine()}, wrappers_{dispose} {
  if (check::is_on) {
    engine_->objects().on_refused_rkey = on_refused_rkey;
    engine_->objects().on_changed_buffer = on_changed_buffer;
  }
  Pool<ContextId>& contexts = engine_->objects().contexts;
  auto reservation = reserve(contexts);
  const Handle<ContextId> handle = reservation.handle();
  id_ = reservation.construct(ContextId{handle.index(), device.index});
  std::move(reservation).publish();
  listed_ = Registration{[&contexts, handle] { contexts.destroy(handle); }};
  engine_->port().subscribe(async_events_);
}

verbs_context* Context::open(ibv_device* device, int command_fd) {
  OwnedFrame frame{abi::allocate_context(device, command_fd, sizeof(Frame) - sizeof(ibv_context)),
                   abi::free_context};
  if (!frame) throw std::bad_alloc{};
  frame->num_comp_vectors = get_nprocs_conf();

  Process& process = Process::get();
  fail_if_asked("open_device", ENOMEM);
  const Config& config = process.config();
  check::is_on = config.checking != Checking::off;
  data_path_has_cancellation_points = check::is_on.load();

  abi::OpsTable ops;
  ops.set("free_context", check::is_on ? checked_close : close);
  for (const auto add : {add_device_ops, add_domain_ops, add_mr_ops, add_mw_ops, add_dm_ops,
                         add_cq_ops, add_srq_ops, add_qp_ops, add_datagram_ops})
    add(ops);
  ops.install(frame.get());

  const auto ours = sysfs::Device::named(device->name, config);
  require(ours.has_value(), "the device is not one of ours", ENODEV);
  process.claim(command_fd, shim::Role::device, nullptr);
  if (check::is_on) check::Checker::get().on_create(check::named("context", frame.get()));
  start(Frame::of(frame.get()), *ours);
  return abi::start_of(frame.release());
}

void Context::start(Frame& frame, sysfs::Device device) {
  auto context = std::make_unique<Context>(device);
  frame.verbs.async_fd = Channel::open(context->async_events_, Channel::Kind::async).release();
  frame.context = context.release();
  frame.generation.renew();
}

// Gives an inherited context a new Context in the forked child. The parent's Context is left
// untouched, along with the verbs objects that it owns.
void Context::restart(Frame& frame) {
  std::scoped_lock lock{Process::get().inheritance_mutex()};
  if (frame.is_inherited()) start(frame, frame.context->device_);
}

// If a signal handler has interrupted a verb, the context cannot be closed, and stays until the
// process exits.
void Context::close(ibv_context* context) {
  if (os::CallScope::is_open()) return Process::on_skipped_destroy();
  const os::Uncancellable uncancellable;
  const OwnedFrame frame{context, abi::free_context};
  // The scope must end before `frame` closes its descriptors, because the shim's close hook does
  // nothing inside a CallScope.
  const os::CallScope scope;
  end(context);
}

void Context::end(ibv_context* context) {
  if (Frame::of(context).is_inherited()) return;
  const std::unique_ptr<Context> self{Frame::of(context).context};
  self->wrappers_.destroy_all(self->engine());
}

int Context::destroy(VerbsObject& wrapper) {
  return or_errno([&] {
    wrapper.destroy_object(engine());
    wrapper.drain_events(*async_events_);
    wrappers_.remove(wrapper);
  });
}

}  // namespace verbena::provider

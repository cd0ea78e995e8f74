#include "verbs/context.hpp"

#include <cstdlib>

#include "abi/driver.hpp"
#include "process/boundary.hpp"
#include "verbs/channel.hpp"
#include "verbs/ops.hpp"

namespace verbena::provider {
namespace {

struct FreeFrame {
  void operator()(verbs_context* frame) const {
    abi::verbs_uninit_context(frame);
    std::free(frame);
  }
};
using OwnedFrame = std::unique_ptr<verbs_context, FreeFrame>;

}  // namespace

Context::Context(Device device) : device_{device}, engine_{Process::get().engine()} {
  engine_->port().subscribe(async_events_);
}

verbs_context* Context::open(ibv_device* device, int command_fd) {
  OwnedFrame frame{static_cast<verbs_context*>(
      abi::_verbs_init_and_alloc_context(device, command_fd, sizeof(Frame), nullptr, 0))};
  if (!frame) throw std::bad_alloc{};
  frame->context.num_comp_vectors = 1;

  abi::OpsTable ops;
  ops.set("free_context", close);
  for (const auto add : {add_device_ops, add_domain_ops, add_mr_ops, add_mw_ops, add_dm_ops,
                         add_cq_ops, add_srq_ops, add_qp_ops, add_datagram_ops})
    add(ops);
  ops.install(*frame);

  Process& process = Process::get();
  const std::optional<Device> ours = Device::named(device->name, process.config());
  require(ours.has_value(), "the device is the kernel's, and only has our name", ENODEV);
  process.claim(command_fd, shim::Role::device, nullptr);
  start(Frame::of(&frame->context), *ours);
  return frame.release();
}

void Context::start(Frame& frame, Device device) {
  auto context = std::make_unique<Context>(device);
  frame.verbs.context.async_fd =
      Channel::open(context->async_events_, Channel::Kind::async).release();
  frame.context = context.release();
  frame.generation.renew();
}

// The parent's Context is left as it is, with the shells that it owns.
void Context::restart(Frame& frame) {
  std::scoped_lock lock{Process::get().inheritance_mutex()};
  if (frame.is_inherited()) start(frame, frame.context->device_);
}

void Context::close(ibv_context* context) {
  const OwnedFrame frame{&Frame::of(context).verbs};
  if (Frame::of(context).is_inherited()) return;
  const std::unique_ptr<Context> self{Frame::of(context).context};
  Engine& engine = self->engine();
  auto& shells = self->shells_;
  for (Shell& shell : shells) shell.let_go(engine);
  // Newest first is nearly the right order, but a bind or a rereg makes an older object a
  // dependent.
  for (std::size_t before = 0; before != shells.size();) {
    before = shells.size();
    shells.remove_and_dispose_if(
        [&](const Shell& shell) {
          return or_errno([&] { const_cast<Shell&>(shell).destroy_object(engine); }) == 0;
        },
        std::default_delete<Shell>{});
  }
}

int Context::destroy(Shell& shell) {
  return or_errno([&] {
    shell.destroy_object(engine());
    shell.drain_events(*async_events_);
    std::scoped_lock lock{mutex_};
    shells_.erase_and_dispose(shells_.iterator_to(shell), std::default_delete<Shell>{});
  });
}

}  // namespace verbena::provider

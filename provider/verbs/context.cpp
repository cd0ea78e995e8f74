#include "verbs/context.hpp"

#include <cstdlib>

#include "abi/driver.hpp"
#include "verbs/boundary.hpp"
#include "verbs/ops.hpp"
#include "verbs/process.hpp"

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

Context::Context() : engine_{Process::get().engine()} {}

verbs_context* Context::open(ibv_device* device, int command_fd) {
  OwnedFrame frame{static_cast<verbs_context*>(
      abi::_verbs_init_and_alloc_context(device, command_fd, sizeof(Frame), nullptr, 0))};
  if (!frame) throw std::bad_alloc{};

  auto context = std::make_unique<Context>();
  Process& process = Process::get();
  process.claim(command_fd, shim::Role::device);
  frame->context.async_fd =
      process.open_channel({context->async_events_, Process::Channel::Kind::async}).release();
  frame->context.num_comp_vectors = 1;

  abi::OpsTable ops;
  ops.set("free_context", close);
  add_device_ops(ops);
  add_memory_ops(ops);
  add_cq_ops(ops);
  add_qp_ops(ops);
  ops.install(*frame);

  Frame::of(&frame->context).context = context.release();
  return frame.release();
}

void Context::close(ibv_context* context) {
  const OwnedFrame frame{&Frame::of(context).verbs};
  const std::unique_ptr<Context> self{Frame::of(context).context};
  self->shells_.clear_and_dispose([&](Shell* shell) {
    or_errno([&] { shell->destroy_object(self->engine()); });
    delete shell;
  });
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

#pragma once

#include <infiniband/verbs.h>

#include <ctime>
#include <memory>

#include "check/checker.hpp"
#include "sysfs/attributes.hpp"
#include "verbs/verbs_object.hpp"

namespace verbena::provider {

// What ibv_open_device makes. It owns the shells of the objects created through it.
class Context {
 public:
  // Takes over `command_fd`, even if it throws.
  static verbs_context* open(ibv_device* device, int command_fd);
  static void close(ibv_context* context);
  // The part of that which, as the kernel does, destroys whatever the program has left.
  static void end(ibv_context* context);
  // In a forked child, an inherited context starts afresh on the child's engine.
  static Context& of(ibv_context* context) {
    Frame& frame = Frame::of(context);
    if (frame.is_inherited()) [[unlikely]]
      restart(frame);
    return *frame.context;
  }

  explicit Context(Device device);

  Device device() const { return device_; }
  Engine& engine() const { return *engine_; }
  // Throws a Refusal if the device has failed since this was opened.
  void require_working_device() const {
    require(engine_->event_injector().device_failures() == earlier_failures_,
            "the device has failed", EIO);
  }

  // Async events that name `element` go to this context.
  Listener listener(std::uint64_t element) const { return {async_events_, element}; }

  // The last step of a create, since it cannot fail.
  template <class T>
  T* adopt(std::unique_ptr<T> wrapper) {
    T* adopted = wrapper.get();
    wrappers_.add(std::move(wrapper));
    return adopted;
  }
  // The body of every destroy verb. Returns 0 or an errno.
  int destroy(VerbsObject& wrapper);

 private:
  // libibverbs allocates this, as the end of its own struct.
  struct Frame {
    static Frame& of(ibv_context* context) { return *reinterpret_cast<Frame*>(context); }
    bool is_inherited() const { return generation.is_inherited(); }

    ibv_context verbs;
    Context* context;
    Generation generation;
  };

  static void start(Frame& frame, Device device);
  static void restart(Frame& frame);

  const Device device_;
  const std::shared_ptr<Engine> engine_;
  const unsigned earlier_failures_ = engine_->event_injector().device_failures();
  const std::shared_ptr<EventQueue> async_events_ = std::make_shared<EventQueue>();
  VerbsObjects wrappers_;
};

// The engine behind any ibv_* struct that has a context.
template <class Object>
Engine& engine_of(const Object* object) {
  return Context::of(object->context).engine();
}

// Waits on an ibv_cq, ibv_srq or ibv_qp until `acknowledged`, which libibverbs raises, reaches
// `delivered`.
template <class Object>
void wait_for_acknowledgements(Object& object, const std::uint32_t& acknowledged,
                               std::uint32_t delivered) {
  // Another thread may be about to, so the checker gives it a while.
  const timespec limit{.tv_sec = std::time(nullptr) + 3};
  const auto owed = [&] {
    return std::max(static_cast<std::int32_t>(delivered - acknowledged), 0);
  };
  pthread_mutex_lock(&object.mutex);
  while (owed() != 0 && (check::is_on ? pthread_cond_timedwait(&object.cond, &object.mutex, &limit)
                                      : pthread_cond_wait(&object.cond, &object.mutex)) == 0) {
  }
  const std::int32_t left = owed();
  pthread_mutex_unlock(&object.mutex);
  if (left != 0) check::Checker::get().on_unacknowledged(&object, left);
}

}  // namespace verbena::provider

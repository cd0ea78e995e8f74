#pragma once

#include <infiniband/verbs.h>

#include <ctime>
#include <memory>

#include "check/checker.hpp"
#include "sysfs/device.hpp"
#include "verbs/verbs_object.hpp"

namespace verbena::provider {

// The provider's state for one ibv_context. It owns the verbs objects created through the context.
class Context {
 public:
  // Takes ownership of `command_fd`, even if it throws.
  static verbs_context* open(ibv_device* device, int command_fd);
  static void close(ibv_context* context);
  // The part of `close` that destroys the objects that the program has left behind, as the kernel
  // would.
  static void end(ibv_context* context);
  // Returns the Context of an ibv_context. In a forked child, an inherited context is first
  // re-created, empty, on the child's engine.
  static Context& of(ibv_context* context) {
    Frame& frame = Frame::of(context);
    if (frame.is_inherited()) [[unlikely]]
      restart(frame);
    return *frame.context;
  }

  explicit Context(sysfs::Device device);

  sysfs::Device device() const { return device_; }
  ContextId id() const { return id_; }
  Engine& engine() const { return *engine_; }
  // Throws a Refusal if the device has had a fatal error since this context was opened.
  void require_working_device() const {
    require(engine_->event_injector().device_failures() == earlier_failures_,
            "the device has failed", EIO);
  }

  // Returns a Listener that queues async events for the object `element` on this context.
  Listener listener(std::uint64_t element) const { return {async_events_, element}; }

  // Takes ownership of a verbs object. It cannot fail, so it is the last step of a create verb.
  template <class T>
  T* adopt(std::unique_ptr<T> wrapper) {
    T* adopted = wrapper.get();
    wrappers_.add(std::move(wrapper));
    return adopted;
  }
  // Implements every destroy verb. Returns 0 or an errno.
  int destroy(VerbsObject& wrapper);

 private:
  // The ibv_context followed by our own fields. libibverbs allocates it as the tail of its
  // verbs_context.
  struct Frame {
    static Frame& of(ibv_context* context) { return *reinterpret_cast<Frame*>(context); }
    bool is_inherited() const { return generation.is_inherited(); }

    ibv_context verbs;
    Context* context;
    Generation generation;
  };

  static void start(Frame& frame, sysfs::Device device);
  static void restart(Frame& frame);

  const sysfs::Device device_;
  const std::shared_ptr<Engine> engine_;
  ContextId id_;
  Registration listed_;
  const unsigned earlier_failures_ = engine_->event_injector().device_failures();
  const std::shared_ptr<EventQueue> async_events_ = std::make_shared<EventQueue>();
  VerbsObjects wrappers_;
};

// Returns the engine of any ibv_* struct that has a `context` member.
template <class Object>
Engine& engine_of(const Object* object) {
  return Context::of(object->context).engine();
}

// Waits until the program has acknowledged all `delivered` events of an ibv_cq, ibv_srq or ibv_qp.
// `acknowledged` is the object's counter, which libibverbs increments.
template <class Object>
void wait_for_acknowledgements(Object& object, const std::uint32_t& acknowledged,
                               std::uint32_t delivered) {
  // With --check, missing acknowledgements are reported only after a timeout, because another
  // thread may be about to make them.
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

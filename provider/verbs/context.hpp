#pragma once

#include <boost/intrusive/list.hpp>
#include <infiniband/verbs.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "engine/engine.hpp"
#include "engine/event_queue.hpp"
#include "process/process.hpp"
#include "sysfs/attributes.hpp"

namespace verbena::provider {

// Tells what a forked child has made from what it has inherited.
class Generation {
 public:
  bool is_inherited() const {
    return made_in_.load(std::memory_order_acquire) != Process::generation();
  }
  void renew() { made_in_ = Process::generation(); }

 private:
  std::atomic<unsigned> made_in_{Process::generation()};
};

// The ibv_* struct that a program holds. libibverbs reads it before it calls us, so it is a shell,
// kept apart from the pooled object that it names.
class Shell : public Generation,
              public boost::intrusive::list_base_hook<
                  boost::intrusive::link_mode<boost::intrusive::normal_link>> {
 public:
  Shell() = default;
  Shell(const Shell&) = delete;
  virtual ~Shell() = default;

  // Ends the holds on the object that are not objects themselves, as the context is closing.
  virtual void let_go(Engine& /*engine*/) {}
  // Throws a Refusal if the object has dependents.
  virtual void destroy_object(Engine& engine) = 0;
  // Then takes back its unread events, and waits until the program has acknowledged the others.
  virtual void drain_events(EventQueue& /*async_events*/) {}
};

// What ibv_open_device makes. It owns the shells of the objects created through it.
class Context {
 public:
  // Takes over `command_fd`, even if it throws.
  static verbs_context* open(ibv_device* device, int command_fd);
  // As the kernel does, it destroys whatever the program has left.
  static void close(ibv_context* context);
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
  // Async events that name `element` go to this context.
  Listener listener(std::uint64_t element) const { return {async_events_, element}; }

  // The last step of a create, since it cannot fail.
  template <class T>
  T* adopt(std::unique_ptr<T> shell) {
    std::scoped_lock lock{mutex_};
    shells_.push_front(*shell);
    return shell.release();
  }
  // The body of every destroy verb. Returns 0 or an errno.
  int destroy(Shell& shell);

 private:
  // libibverbs allocates this.
  struct Frame {
    static Frame& of(ibv_context* context) {
      return *reinterpret_cast<Frame*>(reinterpret_cast<std::byte*>(context) -
                                       offsetof(verbs_context, context));
    }
    bool is_inherited() const { return generation.is_inherited(); }

    verbs_context verbs;
    Context* context;
    Generation generation;
  };

  static void start(Frame& frame, Device device);
  static void restart(Frame& frame);

  const Device device_;
  const std::shared_ptr<Engine> engine_;
  const std::shared_ptr<EventQueue> async_events_ = std::make_shared<EventQueue>();
  std::mutex mutex_;
  boost::intrusive::list<Shell> shells_;  // Newest first.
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
  pthread_mutex_lock(&object.mutex);
  while (static_cast<std::int32_t>(delivered - acknowledged) > 0)
    pthread_cond_wait(&object.cond, &object.mutex);
  pthread_mutex_unlock(&object.mutex);
}

}  // namespace verbena::provider

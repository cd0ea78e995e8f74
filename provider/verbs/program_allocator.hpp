#pragma once

#include <infiniband/verbs.h>

#include <memory_resource>
#include <mutex>
#include <set>

#include "os/call_scope.hpp"

namespace verbena::provider {

// Allocates through the callbacks that the program gave for a parent domain. It is called only by
// the thread that creates, resizes or destroys an object, while that thread holds none of our
// locks.
class ProgramAllocator final : public std::pmr::memory_resource {
 public:
  ProgramAllocator(ibv_pd* pd, const ibv_parent_domain_init_attr& attr) : pd_{pd}, attr_{attr} {
    if (!(attr.comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)) attr_.pd_context = nullptr;
  }

 private:
  // The resource type passed to the callbacks. Its upper 32 bits are the driver ID, and ours is 0,
  // "unknown".
  static constexpr std::uint64_t queue_resource = 0;

  void* do_allocate(std::size_t size, std::size_t alignment) override {
    const os::CallScope suspended{false};
    void* memory = attr_.alloc(pd_, attr_.pd_context, size, alignment, queue_resource);
    if (!memory) throw std::bad_alloc{};
    if (memory != IBV_ALLOCATOR_USE_DEFAULT) return memory;
    std::scoped_lock lock{mutex_};
    return *ours_.insert(std::pmr::new_delete_resource()->allocate(size, alignment)).first;
  }

  void do_deallocate(void* memory, std::size_t size, std::size_t alignment) override {
    if (std::scoped_lock lock{mutex_}; ours_.erase(memory) != 0)
      return std::pmr::new_delete_resource()->deallocate(memory, size, alignment);
    const os::CallScope suspended{false};
    attr_.free(pd_, attr_.pd_context, memory, queue_resource);
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  ibv_pd* const pd_;
  ibv_parent_domain_init_attr attr_;
  std::mutex mutex_;
  // The blocks that we allocated because the callback returned IBV_ALLOCATOR_USE_DEFAULT.
  std::set<void*> ours_;
};

}  // namespace verbena::provider

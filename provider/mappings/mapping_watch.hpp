#pragma once

#include <memory_resource>
#include <mutex>

#include "mappings/span_index.hpp"
#include "memory/address_space.hpp"
#include "shim/hooks.hpp"

namespace verbena::provider {

// Keeps each MR's backing in step with what the shim sees the program do to its memory.
//
// Allocators call in here with their locks held, and libraries that hook the same calls may call
// verbs from there. So nothing is allocated from the heap under the lock, and the lock is never
// held across the program's call. While such a call is under way, requests on its pages are
// refused.
class MappingWatch final : public AddressSpace {
 public:
  explicit MappingWatch(const shim::Services& shim) : shim_{shim} {}

  // A signal handler must not call the rest if it has interrupted them.
  static bool is_locked_by_this_thread();

  std::unique_ptr<Backing> make_backing(wire::Key key, std::atomic<bool>& has_changed) override;
  std::optional<std::uint64_t> apply_guarded_atomic(std::uint64_t& word, wire::Operation operation,
                                                    const wire::AtomicEth& operands) override;

  // As shim::Hooks has them. Where one is true, an MR is affected, and the caller must wait for the
  // packets that are being handled before it goes on.
  [[nodiscard]] bool before_change(shim::MappingChange& change);
  void after_change(shim::MappingChange& change, shim::MappingChange::Outcome outcome);
  [[nodiscard]] bool before_free(Span block);
  void after_trim(Span addresses);

 private:
  class Lock;
  class Region;

  template <class Visit>
  bool for_each_region(Span span, Visit visit);
  // The call under way that denies this access to what was registered at `time`, or null.
  const shim::MappingChange* change_in_the_way(Span span, bool is_write, std::uint64_t time) const;
  void update_heap_watch();

  const shim::Services& shim_;
  std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource memory_{kernel_memory()};
  SpanIndex regions_;
  shim::MappingChange* changes_ = nullptr;  // A list of those under way.
  // An MR that is newer than a change has the memory that was mapped after it.
  std::uint64_t clock_ = 0;
  std::size_t live_regions_ = 0;
  std::size_t doubtful_regions_ = 0;
  shim::HeapWatch heap_watch_ = shim::HeapWatch::off;
};

}  // namespace verbena::provider

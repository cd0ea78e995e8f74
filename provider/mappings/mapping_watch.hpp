#pragma once

#include <memory_resource>
#include <mutex>

#include "mappings/span_index.hpp"
#include "memory/address_space.hpp"
#include "shim/hooks.hpp"

namespace verbena::provider {

// Keeps each MR's Backing up to date with the mapping changes that the shim intercepts.
//
// Allocators call this class with their own locks held, and other libraries that interpose the same
// calls may call verbs from their hooks. To avoid deadlock, nothing is allocated from the heap
// under the lock, and the lock is never held across the program's call (munmap, for example). While
// such a call is in progress, requests that access its pages are refused.
class MappingWatch final : public AddressSpace {
 public:
  explicit MappingWatch(const shim::Services& shim) : shim_{shim} {}

  // If this is true, a signal handler has interrupted one of the other methods, and must not call
  // any of them.
  static bool is_locked_by_this_thread();

  std::unique_ptr<Backing> make_backing(wire::Key key, std::atomic<bool>& has_changed) override;
  std::optional<std::uint64_t> apply_guarded_atomic(std::uint64_t& word, wire::Operation operation,
                                                    const wire::AtomicEth& operands) override;
  bool persist(Bytes memory) override;

  // These implement the shim::Hooks of the same names. A result of true means that an MR is
  // affected. The caller must then wait until the packets being processed are finished before it
  // lets the program's call proceed.
  [[nodiscard]] bool before_change(shim::MappingChange& change);
  void after_change(shim::MappingChange& change, shim::MappingChange::Outcome outcome);
  [[nodiscard]] bool before_free(Span block);
  void after_trim(Span addresses);

 private:
  class Lock;
  class Region;

  template <class Visit>
  bool for_each_region(Span span, Visit visit);
  // Returns a change in progress that began after `time` and denies this access to `span`, or null.
  const shim::MappingChange* change_in_the_way(Span span, bool is_write, std::uint64_t time) const;
  void update_heap_watch();

  const shim::Services& shim_;
  std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource memory_{kernel_memory()};
  SpanIndex regions_;
  shim::MappingChange* changes_ = nullptr;  // A linked list of the changes in progress.
  // A logical clock that orders registrations and changes. A change does not apply to an MR that
  // was registered after it began, because that MR covers memory that was mapped afterwards.
  std::uint64_t clock_ = 0;
  std::size_t live_regions_ = 0;
  std::size_t doubtful_regions_ = 0;
  shim::HeapWatch heap_watch_ = shim::HeapWatch::off;
};

}  // namespace verbena::provider

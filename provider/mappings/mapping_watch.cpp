#include "mappings/mapping_watch.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/log.hpp"
#include "os/mapping.hpp"

namespace verbena::provider {
namespace {

using shim::MappingChange;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool holds_the_watch = false;

bool denies(const MappingChange& change, bool is_write) {
  return change.protection == MappingChange::unmapped ||
         (change.protection & (is_write ? PROT_WRITE : PROT_READ | PROT_WRITE)) == 0;
}

// msync with MS_ASYNC has no effect, but it fails if any page in the range is unmapped.
bool is_mapped(Span span) {
  const std::uintptr_t page = span.start & -getpagesize();
  return msync(reinterpret_cast<void*>(page), span.end - page, MS_ASYNC) == 0;
}

[[gnu::noinline]] void explain_refusal(wire::Key key, Span span, const char* cause) {
  try {
    os::log(fmt::format(
        "MR {:#x}: a request for {} bytes at {:#x} fails, because {} has taken that memory away "
        "while it was registered; deregister it first",
        static_cast<std::uint32_t>(key), span.end - span.start, span.start, cause));
  } catch (const std::exception&) {
    os::log("a request fails, because its memory was taken away while it was registered");
  }
}

}  // namespace

// Locks the watch, and notes that for `is_locked_by_this_thread`.
class MappingWatch::Lock {
 public:
  explicit Lock(MappingWatch& watch) : mutex_{watch.mutex_} {
    holds_the_watch = true;
    mutex_.lock();
  }
  Lock(const Lock&) = delete;
  ~Lock() {
    mutex_.unlock();
    holds_the_watch = false;
  }

 private:
  std::mutex& mutex_;
};

// Tracks which parts of one MR's memory are still accessible. The methods that the MR calls take
// the watch's lock. The methods that the watch calls expect it to be held already.
class MappingWatch::Region final : public Backing, public SpanIndex::Entry {
 public:
  Region(MappingWatch& watch, wire::Key key, std::atomic<bool>& has_changed)
      : watch_{watch}, key_{key}, has_changed_{has_changed} {
    const Lock lock{watch_};
    ++watch_.live_regions_;
  }
  Region(const Region&) = delete;
  ~Region() override {
    const Lock lock{watch_};
    --watch_.live_regions_;
    start_afresh({});
  }

  void follow(Range memory) noexcept override {
    const Lock lock{watch_};
    start_afresh({memory.start, memory.start + memory.length});
  }

  Access check(Range memory, bool is_write) noexcept override {
    const Span wanted{memory.start, memory.start + memory.length};
    const char* cause = nullptr;
    {
      const Lock lock{watch_};
      cause = obstacle_to(wanted, is_write);
      if (!cause) return doubtful_.overlaps(wanted) ? Access::guarded : Access::direct;
      if (std::exchange(is_explained_, true)) return Access::refused;
    }
    explain_refusal(key_, wanted, cause);
    return Access::refused;
  }

  void expect_change() { has_changed_ = true; }

  void apply(const MappingChange& change, MappingChange::Outcome outcome) {
    if (change.time < time_) return;
    record([&] {
      const Span pages = span.within(change.pages);
      if (outcome == MappingChange::Outcome::not_done) return;
      if (outcome == MappingChange::Outcome::unknown) return doubtful_.assign(pages, true);
      if (change.protection == MappingChange::unmapped) return lose(pages, change.cause);
      unreadable_.assign(pages, denies(change, false));
      unwritable_.assign(pages, denies(change, true));
    });
  }

  void on_free(Span block) {
    record([&] { doubtful_.assign(span.within(block), true); });
  }

  void on_trim(Span addresses) {
    record([&] {
      for (Span piece; (piece = doubtful_.first_within(addresses)).overlaps(addresses);
           addresses.start = piece.end)
        if (!is_mapped(piece)) lose(piece, "free");
    });
  }

 private:
  void start_afresh(Span memory) {
    if (is_linked()) leave_index();
    for (SpanSet* set : {&lost_, &unreadable_, &unwritable_, &doubtful_}) set->clear();
    cause_ = nullptr;
    is_all_lost_ = is_explained_ = false;
    span = memory;
    time_ = ++watch_.clock_;
    if (span.start != span.end) {
      watch_.regions_.insert(*this);
      watch_.shim_.registered.add(span);
    }
    update_flags();
  }

  // The range is removed from the shim's filter only if no other MR overlaps it. Addresses that
  // stay in the filter needlessly are removed when they are next freed.
  void leave_index() {
    watch_.regions_.erase(*this);
    if (!watch_.regions_.find_overlapping(span, [](const Entry&) { return true; }))
      watch_.shim_.registered.remove(span);
  }

  const char* obstacle_to(Span wanted, bool is_write) const {
    if (is_all_lost_ || lost_.overlaps(wanted)) return cause_;
    if ((is_write ? unwritable_ : unreadable_).overlaps(wanted)) return "mprotect";
    const MappingChange* change = watch_.change_in_the_way(wanted, is_write, time_);
    return change ? change->cause : nullptr;
  }

  void lose(Span pages, const char* cause) {
    if (!cause_) cause_ = cause;
    lost_.assign(pages, true);
    doubtful_.assign(pages, false);
  }

  template <class Step>
  void record(Step step) {
    try {
      step();
    } catch (const std::bad_alloc&) {
      is_all_lost_ = true;
      cause_ = "a mapping change that could not be recorded (out of memory)";
    }
    update_flags();
  }

  void update_flags() {
    has_changed_ = cause_ || !unwritable_.empty() || !doubtful_.empty() ||
                   watch_.change_in_the_way(span, true, time_);
    if (std::exchange(is_counted_, !doubtful_.empty())) --watch_.doubtful_regions_;
    if (is_counted_) ++watch_.doubtful_regions_;
    watch_.update_heap_watch();
  }

  MappingWatch& watch_;
  const wire::Key key_;
  std::atomic<bool>& has_changed_;
  std::uint64_t time_ = 0;
  SpanSet lost_{&watch_.memory_};
  SpanSet unreadable_{&watch_.memory_};
  SpanSet unwritable_{&watch_.memory_};
  // Memory that may be unmapped without notice, such as a freed heap block.
  SpanSet doubtful_{&watch_.memory_};
  const char* cause_ = nullptr;  // The call that first took memory away.
  bool is_all_lost_ = false;
  bool is_explained_ = false;
  bool is_counted_ = false;  // Whether `doubtful_regions_` includes this region.
};

bool MappingWatch::is_locked_by_this_thread() { return holds_the_watch; }

std::unique_ptr<Backing> MappingWatch::make_backing(wire::Key key, std::atomic<bool>& has_changed) {
  return std::make_unique<Region>(*this, key, has_changed);
}

// Only an atomic CPU instruction is atomic with respect to every process that maps the word. That
// instruction would cause a page fault if the page were unmapped, so the lock keeps any mapping
// change from starting between the check and the instruction.
std::optional<std::uint64_t> MappingWatch::apply_guarded_atomic(std::uint64_t& word,
                                                                wire::Operation operation,
                                                                const wire::AtomicEth& operands) {
  const auto address = reinterpret_cast<std::uintptr_t>(&word);
  const Lock lock{*this};
  if (change_in_the_way({address, address + sizeof word}, true, 0) ||
      !os::populate(std::as_bytes(std::span{&word, 1}), true))
    return std::nullopt;
  return apply_atomic(word, operation, operands);
}

bool MappingWatch::persist(Bytes memory) {
  if (os::write_back(memory)) return true;
  os::log("a FLUSH fails, because its memory cannot be written to its file");
  return false;
}

// Visits each region that overlaps `span`. Returns true if there was at least one.
template <class Visit>
bool MappingWatch::for_each_region(Span span, Visit visit) {
  bool is_any = false;
  regions_.find_overlapping(span, [&](SpanIndex::Entry& entry) {
    visit(static_cast<Region&>(entry));
    is_any = true;
    return false;
  });
  return is_any;
}

bool MappingWatch::before_change(MappingChange& change) {
  const Lock lock{*this};
  change.time = ++clock_;
  change.next = std::exchange(changes_, &change);
  return denies(change, true) &&
         for_each_region(change.pages, [](Region& region) { region.expect_change(); });
}

void MappingWatch::after_change(MappingChange& change, MappingChange::Outcome outcome) {
  const Lock lock{*this};
  MappingChange** link = &changes_;
  while (*link != &change) link = &(*link)->next;
  *link = change.next;
  for_each_region(change.pages, [&](Region& region) { region.apply(change, outcome); });
}

bool MappingWatch::before_free(Span block) {
  const Lock lock{*this};
  shim_.registered.remove(block);
  return for_each_region(block, [&](Region& region) { region.on_free(block); });
}

void MappingWatch::after_trim(Span addresses) {
  const Lock lock{*this};
  if (doubtful_regions_ != 0)
    for_each_region(addresses, [&](Region& region) { region.on_trim(addresses); });
}

const MappingChange* MappingWatch::change_in_the_way(Span span, bool is_write,
                                                     std::uint64_t time) const {
  for (const MappingChange* change = changes_; change; change = change->next)
    if (change->time > time && change->pages.overlaps(span) && denies(*change, is_write))
      return change;
  return nullptr;
}

void MappingWatch::update_heap_watch() {
  using enum shim::HeapWatch;
  const shim::HeapWatch wanted = doubtful_regions_ != 0 ? freed
                                 : live_regions_ != 0   ? registered
                                                        : off;
  if (std::exchange(heap_watch_, wanted) != wanted) shim_.watch_heap(wanted);
}

}  // namespace verbena::provider

#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <mutex>
#include <span>

#include "base/limits.hpp"
#include "base/time.hpp"
#include "memory/pd.hpp"
#include "objects/event.hpp"
#include "objects/ring.hpp"
#include "wire/headers.hpp"

namespace verbena {

struct Completion {
  ibv_wc wc{};
  Time timestamp;
};

// A completion queue. QPs on several lanes may add completions to it, so it has its own lock.
class Cq {
 public:
  struct Attributes {
    std::uint32_t entries = 0;
    Listener channel;
    Listener async;
    Dependency<Pd> parent_domain;  // Optional.
    Time (*clock)() = nullptr;     // If set, completions get a timestamp.
    // If set, a full CQ drops its oldest completion instead of failing.
    bool ignores_overrun = false;
    ContextId context;
  };

  Cq(Attributes attributes, const Limits& limits, unsigned home_lane);
  Cq(const Cq&) = delete;

  std::uint32_t capacity();
  // Resizes the CQ and keeps its completions. Throws a Refusal if they would not fit.
  void resize(std::uint32_t entries);
  // Reads without the lock, so the result may be out of date.
  std::uint32_t size() const { return size_.load(std::memory_order_relaxed); }

  // Adds a completion, which `fill(ibv_wc&)` writes into a zeroed entry. Returns false if the CQ
  // has overrun, after which it accepts no more completions.
  template <class Fill>
  [[nodiscard]] bool push(Fill fill, bool solicited) {
    std::scoped_lock lock{mutex_};
    if (!make_room()) return false;
    fill(entries_.next().wc = {});
    add_next(solicited);
    return true;
  }
  // Both return the number of completions written, or -EOVERFLOW if the CQ has overrun and is
  // empty.
  int poll(std::span<ibv_wc> out);
  int poll(std::span<Completion> out);
  // Requests one event on the completion channel, as ibv_req_notify_cq does.
  void arm(bool solicited_only);
  // Puts the CQ into the error state that an overrun causes, and raises IBV_EVENT_CQ_ERR. Returns
  // false if the CQ had already failed.
  bool fail();
  // Reads without the lock, so the result may be out of date.
  bool is_armed() const { return armed_.load(std::memory_order_relaxed) != Armed::no; }
  bool has_channel() const { return channel_.sink != nullptr; }
  bool has_failed() const { return overrun_.load(); }
  // Removes all completions of this QP.
  void purge(wire::Qpn qpn);
  ContextId context() const { return context_; }
  void for_each_dependency(auto visit) const { visit(parent_domain_); }

  // The lane that QPs join when this is their send CQ.
  unsigned home_lane() const { return home_lane_; }
  // A bit mask of the lanes that have ever had a QP which completes on this CQ.
  unsigned feeding_lanes() const { return feeding_lanes_.load(std::memory_order_relaxed); }
  void add_feeding_lane(unsigned lane) { feeding_lanes_.fetch_or(1U << lane); }

 private:
  enum class Armed : std::uint8_t { no, for_solicited, for_any };

  Ring<Completion> make_ring(std::uint32_t entries) const;
  bool make_room();
  void add_next(bool solicited);
  template <class Out, class Part>
  int take(std::span<Out> out, Part part);

  const Listener channel_;
  const Listener async_;
  const Dependency<Pd> parent_domain_;
  Time (*const clock_)();
  const bool ignores_overrun_;
  const ContextId context_;
  const std::uint32_t max_entries_;
  const unsigned home_lane_;
  Sync::Atomic<unsigned> feeding_lanes_{0};
  Sync::Atomic<std::uint32_t> size_{0};
  Sync::Atomic<bool> overrun_{false};

  Sync::BiasedMutex mutex_;
  Ring<Completion> entries_;
  std::atomic<Armed> armed_{Armed::no};  // Written under the lock.
};

}  // namespace verbena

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

// A completion queue. QPs of several lanes may feed it, so it has a lock of its own.
class Cq {
 public:
  struct Attributes {
    std::uint32_t entries = 0;
    Listener channel;
    Listener async;
    Dependency<Pd> parent_domain;  // Optional.
    Time (*clock)() = nullptr;     // If set, completions get a timestamp.
    bool ignores_overrun = false;  // A full CQ then loses its oldest completion, and goes on.
  };

  Cq(Attributes attributes, const Limits& limits, unsigned home_lane);
  Cq(const Cq&) = delete;

  std::uint32_t capacity();
  // Keeps the completions that it holds. Throws a Refusal if they would not fit.
  void resize(std::uint32_t entries);
  // A hint, read without the lock.
  std::uint32_t size() const { return size_.load(std::memory_order_relaxed); }

  // `fill(ibv_wc&)` writes the completion over zeros. False once the CQ has overrun, after which it
  // takes nothing more.
  template <class Fill>
  [[nodiscard]] bool push(Fill fill, bool solicited) {
    std::scoped_lock lock{mutex_};
    if (!make_room()) return false;
    fill(entries_.next().wc = {});
    add_next(solicited);
    return true;
  }
  // How many it wrote, or -EOVERFLOW when an overrun CQ has none left.
  int poll(std::span<ibv_wc> out);
  int poll(std::span<Completion> out);
  // Asks for one event on the channel.
  void arm(bool solicited_only);
  // From now on it is as if it had overrun. False if it was so already.
  bool fail();
  // A hint too.
  bool is_armed() const { return armed_.load(std::memory_order_relaxed) != Armed::no; }
  bool has_channel() const { return channel_.sink != nullptr; }
  bool has_failed() const { return overrun_.load(); }
  void purge(wire::Qpn qpn);
  void for_each_dependency(auto visit) const { visit(parent_domain_); }

  // The lane that QPs join when this is their send CQ.
  unsigned home_lane() const { return home_lane_; }
  // A bit for each lane that has had a QP which completes here.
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

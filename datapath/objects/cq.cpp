#include "objects/cq.hpp"

#include <algorithm>
#include <functional>
#include <mutex>

namespace verbena {

Cq::Cq(Attributes attributes, const Limits& limits, unsigned home_lane)
    : channel_{std::move(attributes.channel)},
      async_{std::move(attributes.async)},
      parent_domain_{std::move(attributes.parent_domain)},
      clock_{attributes.clock},
      ignores_overrun_{attributes.ignores_overrun},
      context_{attributes.context},
      max_entries_{limits.max_cqe},
      home_lane_{home_lane},
      entries_{make_ring(attributes.entries)} {}

Ring<Completion> Cq::make_ring(std::uint32_t entries) const {
  require(entries >= 1 && entries <= max_entries_, "CQ size out of range");
  return Ring<Completion>{entries, max_entries_, Pd::memory_of(parent_domain_.get())};
}

std::uint32_t Cq::capacity() {
  std::scoped_lock lock{mutex_};
  return entries_.capacity();
}

void Cq::resize(std::uint32_t entries) {
  // The new ring is allocated, and the old one freed, outside the lock, because both may call the
  // program's allocator.
  Ring<Completion> aside = make_ring(entries);
  std::scoped_lock lock{mutex_};
  require(entries >= entries_.size(), "the CQ holds more completions than that");
  aside.take_over(entries_);
  std::swap(entries_, aside);
}

bool Cq::make_room() {
  if (ignores_overrun_ && entries_.full()) entries_.pop();
  if (overrun_.load() || entries_.full()) [[unlikely]] {
    fail();
    return false;
  }
  return true;
}

void Cq::add_next(bool solicited) {
  Completion& completion = entries_.next();
  completion.timestamp = clock_ ? clock_() : Time{};
  entries_.push_next();
  size_.store(entries_.size(), std::memory_order_relaxed);

  // An error counts as solicited.
  const bool urgent = solicited || completion.wc.status != IBV_WC_SUCCESS;
  const Armed armed = armed_.load(std::memory_order_relaxed);
  if (armed == Armed::for_any || (armed == Armed::for_solicited && urgent)) {
    armed_.store(Armed::no, std::memory_order_relaxed);
    channel_.raise();
  }
}

int Cq::poll(std::span<ibv_wc> out) { return take(out, &Completion::wc); }
int Cq::poll(std::span<Completion> out) { return take(out, std::identity{}); }

template <class Out, class Part>
int Cq::take(std::span<Out> out, Part part) {
  if (size() == 0 && !overrun_.load()) return 0;
  std::scoped_lock lock{mutex_};
  if (entries_.empty() && overrun_.load()) return -EOVERFLOW;
  out = out.first(std::min<std::size_t>(out.size(), entries_.size()));
  for (Out& completion : out) {
    completion = std::invoke(part, entries_.front());
    entries_.pop();
  }
  size_.store(entries_.size(), std::memory_order_relaxed);
  return static_cast<int>(out.size());
}

void Cq::arm(bool solicited_only) {
  if (!has_channel()) return;
  std::scoped_lock lock{mutex_};
  armed_.store(std::max(armed_.load(), solicited_only ? Armed::for_solicited : Armed::for_any),
               std::memory_order_relaxed);
}

bool Cq::fail() {
  if (overrun_.exchange(true)) return false;
  async_.raise(IBV_EVENT_CQ_ERR);
  return true;
}

void Cq::purge(wire::Qpn qpn) {
  std::scoped_lock lock{mutex_};
  auto kept = entries_.head();
  for (auto index = entries_.head(); index != entries_.tail(); ++index)
    if (wire::Qpn{entries_[index].wc.qp_num} != qpn) entries_[kept++] = entries_[index];
  entries_.truncate(kept);
  size_.store(entries_.size(), std::memory_order_relaxed);
}

}  // namespace verbena

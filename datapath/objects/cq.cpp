#include "objects/cq.hpp"

#include <algorithm>
#include <mutex>

#include "base/error.hpp"
#include "objects/limits.hpp"

namespace verbena {
namespace {

std::uint32_t checked_size(std::uint32_t entries) {
  require(entries >= 1 && entries <= limits::max_cqe, "CQ size out of range");
  return entries;
}

}  // namespace

Cq::Cq(Attributes attributes, unsigned home_lane, ArmedCount& armed_count)
    : channel_{std::move(attributes.channel)},
      async_{std::move(attributes.async)},
      home_lane_{home_lane},
      armed_count_{armed_count},
      entries_{checked_size(attributes.entries)} {}

Cq::~Cq() { set_armed(Armed::no); }

bool Cq::push(const ibv_wc& completion, bool solicited) {
  std::scoped_lock lock{mutex_};
  if (overrun_.load() || entries_.full()) [[unlikely]] {
    if (!overrun_.exchange(true)) async_.raise(IBV_EVENT_CQ_ERR);
    return false;
  }
  entries_.push(completion);
  size_.store(entries_.size(), std::memory_order_relaxed);

  // An error counts as solicited.
  const bool urgent = solicited || completion.status != IBV_WC_SUCCESS;
  if (armed_ == Armed::for_any || (armed_ == Armed::for_solicited && urgent)) {
    set_armed(Armed::no);
    channel_.raise();
  }
  return true;
}

int Cq::poll(std::span<ibv_wc> out) {
  if (size() == 0 && !overrun_.load()) return 0;
  std::scoped_lock lock{mutex_};
  if (entries_.empty() && overrun_.load()) return -EOVERFLOW;
  out = out.first(std::min<std::size_t>(out.size(), entries_.size()));
  for (ibv_wc& completion : out) {
    completion = entries_.front();
    entries_.pop();
  }
  size_.store(entries_.size(), std::memory_order_relaxed);
  return static_cast<int>(out.size());
}

void Cq::arm(bool solicited_only) {
  if (!channel_.sink) return;
  std::scoped_lock lock{mutex_};
  set_armed(std::max(armed_, solicited_only ? Armed::for_solicited : Armed::for_any));
}

void Cq::purge(wire::Qpn qpn) {
  std::scoped_lock lock{mutex_};
  auto kept = entries_.head();
  for (auto index = entries_.head(); index != entries_.tail(); ++index)
    if (wire::Qpn{entries_[index].qp_num} != qpn) entries_[kept++] = entries_[index];
  entries_.truncate(kept);
  size_.store(entries_.size(), std::memory_order_relaxed);
}

void Cq::set_armed(Armed armed) {
  if (armed_ == Armed::no && armed != Armed::no) armed_count_.fetch_add(1);
  if (armed_ != Armed::no && armed == Armed::no) armed_count_.fetch_sub(1);
  armed_ = armed;
}

}  // namespace verbena

#include "objects/srq.hpp"

#include <mutex>

namespace verbena {

Srq::Srq(SrqNumbers::Lease number, Attributes attributes, const Limits& limits)
    : number_{std::move(number)},
      pd_{std::move(attributes.pd)},
      xrcd_{std::move(attributes.xrcd)},
      cq_{std::move(attributes.cq)},
      async_{std::move(attributes.async)},
      limits_{limits},
      queue_{make_queue(attributes.size)} {
  if (xrcd_) cq_->add_feeding_lane(domain()->lane);
}

ibv_srq_attr Srq::query() {
  std::scoped_lock lock{mutex_};
  return {.max_wr = queue_.capacity(), .max_sge = queue_.max_sge(), .srq_limit = low_mark_};
}

void Srq::modify(const ibv_srq_attr& wanted, unsigned mask) {
  require((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) == 0, "unknown attribute");
  // The new queue is allocated, and the old one freed, outside the lock, because both may call the
  // program's allocator.
  std::optional<ReceiveQueue> aside;
  if (mask & IBV_SRQ_MAX_WR) aside = make_queue({wanted.max_wr, query().max_sge});

  std::scoped_lock lock{mutex_};
  const std::uint32_t low_mark = mask & IBV_SRQ_LIMIT ? wanted.srq_limit : low_mark_;
  require(!has_failed_, "the SRQ has failed");
  require(low_mark <= (aside ? *aside : queue_).capacity(), "the limit is past the SRQ's size");
  require(!aside || wanted.max_wr >= queue_.size(), "the SRQ holds more receives than that");
  low_mark_ = low_mark;
  if (!aside) return;
  while (!queue_.empty()) queue_.move_oldest_to(*aside);
  std::swap(queue_, *aside);
}

int Srq::post(ibv_recv_wr* list, ibv_recv_wr*& refused) {
  std::scoped_lock lock{mutex_};
  return post_each(list, refused, [&](const ibv_recv_wr& one) {
    return has_failed_ ? queue_.refuse("the SRQ has failed") : queue_.post(one);
  });
}

const char* Srq::last_refusal() {
  std::scoped_lock lock{mutex_};
  return queue_.last_refusal();
}

std::uint32_t Srq::size() {
  std::scoped_lock lock{mutex_};
  return queue_.size();
}

bool Srq::lend(ReceiveQueue& to) {
  std::scoped_lock lock{mutex_};
  if (queue_.empty()) return false;
  queue_.move_oldest_to(to);
  if (queue_.size() < low_mark_) {
    low_mark_ = 0;
    async_.raise(IBV_EVENT_SRQ_LIMIT_REACHED);
  }
  return true;
}

void Srq::fail() {
  std::scoped_lock lock{mutex_};
  if (!std::exchange(has_failed_, true)) async_.raise(IBV_EVENT_SRQ_ERR);
}

ReceiveQueue Srq::make_queue(const QueueSize& size) const {
  require(size.max_wr != 0, "an SRQ needs room for a receive");
  return {size, {limits_.max_srq_wr, limits_.max_srq_sge}, Pd::memory_of(pd_.get())};
}

}  // namespace verbena

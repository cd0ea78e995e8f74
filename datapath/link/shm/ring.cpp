#include "link/shm/ring.hpp"

#include <sched.h>

#include <algorithm>

#include "base/error.hpp"
#include "os/mapping.hpp"

namespace verbena::shm {
namespace {

// A ready word holds the record's position, counted in cache lines, in its upper half, and the
// packet's size in its lower half.
constexpr std::size_t word_size = sizeof(std::uint64_t);
// This value in the size field tells the reader to continue at the start of the ring.
constexpr std::uint32_t wrap_marker = ~0U;

// Only packets as small as an ACK may use the last `kept_for_acks` bytes of free space, so that
// data packets can never block an ACK.
constexpr std::uint32_t ack_size = wire::packet_size(wire::Opcode::rc_acknowledge, 0);
constexpr std::uint64_t kept_for_acks = 4096;
constexpr std::uint64_t lookahead = 16 * cache_line;

constexpr std::uint64_t make_word(std::uint64_t position, std::uint32_t size_field) {
  return position / cache_line << 32 | size_field;
}

// Returns the size field if `word` is the ready word for `position`, and 0 if it is stale data.
constexpr std::uint32_t size_field_of(std::uint64_t word, std::uint64_t position) {
  const auto size_field = static_cast<std::uint32_t>(word);
  return word == make_word(position, size_field) ? size_field : 0;
}

constexpr std::uint64_t record_length(std::uint32_t size) {
  return (word_size + size + cache_line - 1) / cache_line * cache_line;
}

// A packet is aligned to the end of its record, so a full-size payload starts on a cache line.
constexpr std::uint64_t packet_offset(std::uint32_t size) { return record_length(size) - size; }

constexpr std::uint64_t rest_of_lap(std::uint64_t position) {
  return ring_length - position % ring_length;
}

constexpr std::uint64_t pair_of(wire::Qpn requester, wire::Qpn responder) {
  return static_cast<std::uint64_t>(requester) << 32 | static_cast<std::uint32_t>(responder);
}

constexpr wire::Qpn requester_in(std::uint64_t pair) {
  return wire::Qpn{static_cast<std::uint32_t>(pair >> 32)};
}

}  // namespace

RingWriter::RingWriter(MutableBytes memory) : RingView{memory} {
  if (!populate(extent_)) throw Error{ENOMEM, "cannot allocate shared memory for a ring"};
}

// Allocates the pages up front, because touching a page that the kernel cannot supply would raise
// SIGBUS. It includes the word just past the extent, which the reader polls.
bool RingWriter::populate(std::size_t extent) const {
  const std::size_t used = ring_control_size + std::min(extent + word_size, ring_length);
  return os::populate({record(0) - ring_control_size, used}, true);
}

std::byte* RingWriter::claim(std::uint32_t size) {
  const std::uint64_t length = record_length(size);
  const std::uint64_t wanted = length + (size > ack_size ? kept_for_acks : 0);
  if (head_ + wanted > clear_until_ && !make_room(wanted)) [[unlikely]]
    return nullptr;
  std::byte* start = record(head_);
  // These branches are only for speed. A long record is prefetched. From about the third short one
  // in a burst, the next cache lines are taken from the reader in bulk.
  if (length > 2 * cache_line) {
    __builtin_prefetch(start, 1);
  } else if (head_ >= taken_back_ && size > ack_size && unpublished() >= 2 * length) [[unlikely]] {
    take_lines_back();
  }
  append(size, length);
  return start + packet_offset(size);
}

bool RingWriter::make_room(std::uint64_t wanted) {
  if (head_ % ring_length + wanted > extent_ && !grow_or_wrap(wanted)) return false;
  if (!has_room_up_to(head_ + wanted)) {
    was_full_ = true;
    return false;
  }
  clear_until_ = std::min(end_of_room(), head_ - head_ % ring_length + extent_);
  return true;
}

// Called when a record does not fit before the end of the extent. Doubles the extent or wraps to
// the start of the ring, and returns false if neither is possible.
bool RingWriter::grow_or_wrap(std::uint64_t wanted) {
  const bool can_wrap = has_room_up_to(head_ + rest_of_lap(head_) + wanted);
  if ((was_full_ || !can_wrap) && extent_ != ring_length && populate(2 * extent_)) {
    extent_ *= 2;
    was_full_ = false;
    clear_until_ = 0;
    return true;
  }
  if (can_wrap) append(wrap_marker, rest_of_lap(head_));
  return can_wrap;
}

// Takes ownership of the next cache lines back from the reader's core. Otherwise each small packet
// would stall in turn on its own line. Storing to the lines back to back lets the transfers
// overlap, which not every processor does for prefetches.
void RingWriter::take_lines_back() {
  static_assert(lookahead <= kept_for_acks, "the reader must have left these lines");
  taken_back_ = head_ + lookahead;
  for (std::uint64_t line = head_; line < taken_back_; line += cache_line)
    ready_word(line).store(0, std::memory_order_relaxed);
}

void RingWriter::publish(std::memory_order order) {
  if (unpublished() == 0) return;
  // The reader will poll the next cache line. Clear it if stale payload there happens to look like
  // a valid ready word.
  const auto next = ready_word(head_);
  if (size_field_of(next.load(std::memory_order_relaxed), head_) != 0)
    next.store(0, std::memory_order_relaxed);

  // With seq_cst, this store pairs with request_doorbell: either the reader sees this record, or we
  // see its doorbell request. Outbound::publish_acks passes release order, which gives no such
  // guarantee, and makes up for it later with the exchange in Outbound::ring_doorbell_if_owed.
  ready_word(published_).store(first_word_, order);
  published_ = head_;
  // After a short record, one of these two lines is the one that the next `publish` will check.
  __builtin_prefetch(record(head_ + cache_line));
  __builtin_prefetch(record(head_ + 2 * cache_line));
}

bool RingWriter::is_reader_on_this_core() const {
  return control().reader_core.load(std::memory_order_relaxed) == sched_getcpu();
}

std::uint64_t RingWriter::consumed() {
  consumed_ = std::min(control().consumed.load(std::memory_order_acquire), published_);
  return consumed_;
}

// Returns the position up to which the writer may write. A wrap advances the position to the next
// multiple of `ring_length`. So until the ring is fully grown, this allows writing up to the
// reader's offset in the next lap.
std::uint64_t RingWriter::end_of_room() const {
  return consumed_ + (extent_ == ring_length ? ring_capacity : ring_length);
}

bool RingWriter::has_room_up_to(std::uint64_t end) {
  if (end > end_of_room()) consumed();
  return end <= end_of_room();
}

// The reader cannot get past the first unpublished record, so only that record's ready word has to
// be held back until `publish`.
void RingWriter::append(std::uint32_t size_field, std::uint64_t length) {
  const std::uint64_t word = make_word(head_, size_field);
  if (head_ == published_)
    first_word_ = word;
  else
    ready_word(head_).store(word, std::memory_order_relaxed);
  head_ += length;
}

bool RingWriter::is_paused(wire::Qpn qpn) const {
  for (const auto& entry : control().paused) {
    const wire::Qpn paused = entry.load(std::memory_order_relaxed);
    if (paused == wire::Qpn{}) [[likely]]
      return false;
    if (paused == qpn) return true;
  }
  return false;
}

// The process may be killed between any two of these stores, so they are ordered to leave the entry
// either unused or consistent at each step.
void RingWriter::leave_receipt(const wire::Receipt& receipt) {
  auto& receipts = control().receipts;
  const std::uint64_t qps = pair_of(receipt.requester, receipt.responder);
  if (receipts[last_receipt_].qps.load(std::memory_order_relaxed) == qps) [[likely]]
    return receipts[last_receipt_].psn.store(receipt.psn, std::memory_order_release);

  last_receipt_ = (last_receipt_ + 1) % receipts.size();
  receipts[last_receipt_].qps.store(0, std::memory_order_relaxed);
  receipts[last_receipt_].psn.store(receipt.psn, std::memory_order_release);
  receipts[last_receipt_].qps.store(qps, std::memory_order_release);
}

void RingWriter::withdraw_receipts(wire::Qpn requester) {
  for (RingControl::Receipt& receipt : control().receipts)
    if (requester_in(receipt.qps.load(std::memory_order_relaxed)) == requester) receipt.qps = 0;
}

void RingReader::pause(const wire::PausedQps& qps) {
  for (std::size_t i = 0; i < control().paused.size(); ++i)
    control().paused[i].store(i < qps.size() ? qps[i] : wire::Qpn{}, std::memory_order_relaxed);
}

std::vector<wire::Receipt> RingReader::receipts() const {
  std::vector<wire::Receipt> found;
  for (const RingControl::Receipt& receipt : control().receipts)
    if (const std::uint64_t qps = receipt.qps; qps != 0)
      found.push_back({requester_in(qps), wire::Qpn{static_cast<std::uint32_t>(qps)},
                       wire::Psn{receipt.psn.load().value()}});
  return found;
}

Bytes RingReader::next() {
  __builtin_prefetch(record(position_ + cache_line));  // An ACK is often followed by a request.
  std::uint32_t size = next_size();
  if (size == wrap_marker && position_ % ring_length != 0) [[unlikely]] {
    position_ += rest_of_lap(position_);
    size = next_size();
  }
  if (size == 0 || broken_) return {};
  if (size > max_record_size || record_length(size) > rest_of_lap(position_)) [[unlikely]] {
    broken_ = true;
    return {};
  }
  const Bytes packet{record(position_) + packet_offset(size), size};
  position_ += record_length(size);
  // The position of each ready word depends on the previous one, so their cache misses would be
  // serialised. But a long record is usually followed by more of the same length, so prefetch the
  // ready word eight records ahead.
  if (size > 4 * cache_line) __builtin_prefetch(record(position_ + 8 * record_length(size)));
  return packet;
}

std::uint32_t RingReader::next_size() const {
  return size_field_of(ready_word(position_).load(std::memory_order_acquire), position_);
}

void RingReader::release() {
  if (released_ == position_) return;
  released_ = position_;
  control().consumed.store(position_, std::memory_order_release);
}

bool RingReader::request_doorbell(Doorbell doorbell) {
  control().reader_core.store(sched_getcpu(), std::memory_order_relaxed);
  control().wanted_doorbells |= static_cast<std::uint32_t>(doorbell);
  return !has_packet();
}

void RingReader::cancel_doorbells() {
  auto& wanted = control().wanted_doorbells;
  if (wanted.load(std::memory_order_relaxed) != 0) wanted = 0;
}

bool RingReader::has_packet() const {
  return !broken_ && size_field_of(ready_word(position_).load(), position_) != 0;
}

}  // namespace verbena::shm

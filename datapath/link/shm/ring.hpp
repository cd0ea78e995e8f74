#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "base/bytes.hpp"
#include "link/doorbell.hpp"
#include "wire/frame.hpp"
#include "wire/packet.hpp"
#include "wire/path.hpp"

namespace verbena::shm {

// A ring is a single-producer, single-consumer packet queue in shared memory.
//
// Each record starts on a cache line with a "ready word", which holds the record's position and the
// packet's size. The reader polls that word, so a small packet costs one cache line transfer
// between the cores, and there is no head index to fetch first. Positions count bytes, and never
// wrap.
//
// Neither side trusts the other: a faulty peer can garble packets, but cannot cause an
// out-of-bounds access.

inline constexpr std::size_t cache_line = 64;
inline constexpr std::size_t ring_length = std::size_t{4} << 20;
// The most bytes that may be unread. With this limit, each cache line of a stream has left one
// core's private caches before the other core needs it. It then comes from the shared cache, which
// is faster.
inline constexpr std::size_t ring_capacity = ring_length / 2;

// In a record, a datagram is followed by its GRH. A relayed packet is too, and it also has a marker
// in front.
inline constexpr std::size_t relay_mark_size = 4;
inline constexpr std::size_t max_record_size =
    relay_mark_size + wire::max_packet_size + sizeof(wire::Grh);

// A set of Doorbell values.
class Doorbells {
 public:
  explicit Doorbells(std::uint32_t bits = 0) : bits_{bits} {}
  Doorbells(Doorbell one) : bits_{static_cast<std::uint32_t>(one)} {}

  bool any() const { return bits_ != 0; }
  bool has(Doorbell one) const { return (bits_ & Doorbells{one}.bits_) != 0; }

 private:
  std::uint32_t bits_;
};

// The control fields at the start of a ring's memory, which the writer and the reader share.
struct RingControl {
  struct Receipt {
    // The requester's QP number and the responder's, or 0 if the entry is unused.
    std::atomic<std::uint64_t> qps;
    std::atomic<wire::Psn> psn;
  };

  // The groups of fields are two cache lines apart, because processors fetch lines in pairs.
  alignas(2 * cache_line) std::atomic<std::uint64_t> consumed;
  alignas(2 * cache_line) std::atomic<std::uint32_t> wanted_doorbells;
  std::atomic<std::int32_t> reader_core;  // The core on which the reader last requested a doorbell.
  std::atomic<std::uint32_t> writer_wants_reminder;
  alignas(2 * cache_line) std::atomic<std::uint32_t> reader_is_lossless;
  std::atomic<std::uint32_t> reader_has_closed;
  std::atomic<std::uint32_t> writer_has_closed;
  // The reader's QPs that accept no packets at the moment. A 0 ends the list.
  std::array<std::atomic<wire::Qpn>, wire::PausedQps::static_capacity> paused;
  // The writer's latest receipts. An entry is overwritten only long after the matching ACK has been
  // written to the ring.
  alignas(2 * cache_line) std::array<Receipt, 128> receipts;
};

inline constexpr std::size_t ring_control_size = 4096;
static_assert(sizeof(RingControl) <= ring_control_size);
inline constexpr std::size_t ring_memory_size = ring_control_size + ring_length;
// A ring can work with less than `ring_memory_size` bytes of backing memory, because it grows only
// as far as its pages can be populated.
inline constexpr std::size_t first_extent = std::size_t{32} << 10;
inline constexpr std::size_t least_ring_memory = 2 * ring_control_size + first_extent;

// The memory layout that the writer and the reader have in common.
class RingView {
 protected:
  // `memory` is `ring_memory_size` bytes long, and initially all zero.
  explicit RingView(MutableBytes memory) : memory_{memory.data()} {}

  RingControl& control() const { return *reinterpret_cast<RingControl*>(memory_); }
  std::byte* record(std::uint64_t position) const {
    return memory_ + ring_control_size + position % ring_length;
  }
  std::atomic_ref<std::uint64_t> ready_word(std::uint64_t position) const {
    return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(record(position))};
  }

 private:
  std::byte* memory_;
};

// Appends packets to a ring.
class RingWriter : RingView {
 public:
  // Throws an Error if the ring's first pages cannot be allocated.
  explicit RingWriter(MutableBytes memory);

  // Reserves space for a packet, or returns null if the ring is full. The reader sees nothing until
  // `publish`.
  std::byte* claim(std::uint32_t size);
  // Makes all claimed records visible at once. With a weaker `order` the store does not wait for
  // the cache line that the reader polls, but `wants_doorbell` may then miss a request.
  // `take_doorbells` will still see it.
  void publish(std::memory_order order = std::memory_order_seq_cst);
  // Tells the reader that no more packets will come.
  void close() { control().writer_has_closed = 1; }
  // One of these two must be called after each `publish` or `close`. The caller of `take_doorbells`
  // must ring the doorbells that it returns.
  bool wants_doorbell() const { return control().wanted_doorbells != 0; }
  [[nodiscard]] Doorbells take_doorbells() {
    return Doorbells{control().wanted_doorbells.exchange(0)};
  }
  bool is_reader_on_this_core() const;
  // Asks the reader to ring our doorbell before it next sleeps. Returns false if it may be asleep
  // already.
  bool ask_for_reminder() {
    if (control().writer_wants_reminder == 0) control().writer_wants_reminder = 1;
    return !wants_doorbell();
  }
  bool has_reader_closed() const { return control().reader_has_closed != 0; }

  std::uint64_t position() const { return head_; }
  std::uint64_t unpublished() const { return head_ - published_; }
  // Returns the position up to which the reader has consumed. This fetches a cache line that the
  // reader writes, so call it rarely.
  std::uint64_t consumed();
  bool is_lossless() const { return control().reader_is_lossless.load(std::memory_order_relaxed); }
  bool is_paused(wire::Qpn qpn) const;

  void leave_receipt(const wire::Receipt& receipt);
  // Removes the receipts of a connection that has ended, because the same two QPs may reconnect and
  // use the same PSNs again.
  void withdraw_receipts(wire::Qpn requester);

 private:
  bool populate(std::size_t extent) const;
  [[gnu::noinline]] bool make_room(std::uint64_t wanted);
  bool grow_or_wrap(std::uint64_t wanted);
  std::uint64_t end_of_room() const;
  bool has_room_up_to(std::uint64_t end);
  [[gnu::noinline]] void take_lines_back();
  void append(std::uint32_t size_field, std::uint64_t length);

  std::uint64_t head_ = 0;
  std::uint64_t published_ = 0;
  std::uint64_t consumed_ = 0;
  // Space up to this position is known to be free and within the extent.
  std::uint64_t clear_until_ = 0;
  std::uint64_t taken_back_ = 0;
  std::uint64_t first_word_ = 0;  // The ready word for `published_`, held back until `publish`.
  // The offset at which the writer wraps, which starts small so that a lightly used ring touches
  // few pages. It doubles when the writer reaches it, and either cannot wrap yet or has found the
  // ring full.
  std::size_t extent_ = first_extent;
  bool was_full_ = false;
  std::size_t last_receipt_ = 0;
};

// Takes packets from a ring.
class RingReader : RingView {
 public:
  explicit RingReader(MutableBytes memory) : RingView{memory} {}

  // Returns the next packet, or an empty span. The packet stays valid until `release`.
  Bytes next();
  void release();
  std::uint64_t position() const { return position_; }

  // Tells the writer that this process will not deliberately drop any packet or its response.
  void promise_no_loss() { control().reader_is_lossless = 1; }

  void pause(const wire::PausedQps& qps);
  // Call this only after the writer has closed the ring or exited.
  std::vector<wire::Receipt> receipts() const;

  // Asks the writer to ring the doorbell once, for its next packet. Returns false if a packet is
  // already waiting.
  [[nodiscard]] bool request_doorbell(Doorbell doorbell);
  void cancel_doorbells();
  // Call this after `request_doorbell`. Returns true if the writer has called `ask_for_reminder`,
  // and the caller must then ring the writer's doorbell.
  [[nodiscard]] bool take_reminder() {
    return control().writer_wants_reminder != 0 && control().writer_wants_reminder.exchange(0) != 0;
  }
  void close() { control().reader_has_closed = 1; }
  bool has_writer_closed() const { return control().writer_has_closed != 0; }
  bool has_packet() const;
  // Whether the writer has written an invalid record. The ring is unusable after that.
  bool is_broken() const { return broken_; }

 private:
  std::uint32_t next_size() const;

  std::uint64_t position_ = 0;
  std::uint64_t released_ = 0;
  bool broken_ = false;
};

}  // namespace verbena::shm

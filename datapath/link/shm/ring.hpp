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

// A queue of packets from one writer to one reader, in memory that both have mapped.
//
// Each record starts on a cache line, with one word that says where it belongs and how long it is.
// The reader polls that word, so a small packet costs one line's trip between the cores, and there
// is no head index to fetch first. Positions count bytes, and never wrap.
//
// Neither side trusts the other: a broken peer can garble packets, but not lead us out of bounds.

inline constexpr std::size_t cache_line = 64;
inline constexpr std::size_t ring_length = std::size_t{4} << 20;
// The most that may lie unread. So in a stream each line has left one core's own caches before the
// other core wants it, and comes from the cache that they share, which is faster.
inline constexpr std::size_t ring_capacity = ring_length / 2;

// A datagram is followed by its GRH. So is a relayed packet, which has a mark in front too.
inline constexpr std::size_t relay_mark_size = 4;
inline constexpr std::size_t max_record_size =
    relay_mark_size + wire::max_packet_size + sizeof(wire::Grh);

class Doorbells {
 public:
  explicit Doorbells(std::uint32_t bits = 0) : bits_{bits} {}
  Doorbells(Doorbell one) : bits_{static_cast<std::uint32_t>(one)} {}

  bool any() const { return bits_ != 0; }
  bool has(Doorbell one) const { return (bits_ & Doorbells{one}.bits_) != 0; }

 private:
  std::uint32_t bits_;
};

struct RingControl {
  struct Receipt {
    std::atomic<std::uint64_t> qps;  // The requester's number and the responder's, or 0 if unused.
    std::atomic<wire::Psn> psn;
  };

  // Two lines apart, because processors fetch lines in pairs.
  alignas(2 * cache_line) std::atomic<std::uint64_t> consumed;
  alignas(2 * cache_line) std::atomic<std::uint32_t> wanted_doorbells;
  std::atomic<std::int32_t> reader_core;  // Where it was when it asked for them.
  std::atomic<std::uint32_t> writer_wants_reminder;
  alignas(2 * cache_line) std::atomic<std::uint32_t> reader_is_lossless;
  std::atomic<std::uint32_t> reader_has_closed;
  std::atomic<std::uint32_t> writer_has_closed;
  // The reader's QPs that take no packets for now. A 0 ends the list.
  std::array<std::atomic<wire::Qpn>, wire::PausedQps::static_capacity> paused;
  // The writer's latest receipts. One is overwritten long after its ACK has gone into the ring.
  alignas(2 * cache_line) std::array<Receipt, 128> receipts;
};

inline constexpr std::size_t ring_control_size = 4096;
static_assert(sizeof(RingControl) <= ring_control_size);
inline constexpr std::size_t ring_memory_size = ring_control_size + ring_length;
// A ring works with less memory behind it, since it grows only as far as it can populate its pages.
inline constexpr std::size_t first_extent = std::size_t{32} << 10;
inline constexpr std::size_t least_ring_memory = 2 * ring_control_size + first_extent;

// What both ends know of the layout.
class RingView {
 protected:
  // `memory` is `ring_memory_size` bytes, at first all zero.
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

class RingWriter : RingView {
 public:
  // Throws an Error if there is no memory behind its first pages.
  explicit RingWriter(MutableBytes memory);

  // Room for a packet, or null if the ring is full. The reader sees nothing until `publish`.
  std::byte* claim(std::uint32_t size);
  // Shows all claimed records at once. With a weaker order it does not wait for the reader's cache
  // line, and `wants_doorbell` may miss a request that `take_doorbells` will see.
  void publish(std::memory_order order = std::memory_order_seq_cst);
  // Says that nothing more will come.
  void close() { control().writer_has_closed = 1; }
  // One of these must follow either. Whoever takes the doorbells must ring them.
  bool wants_doorbell() const { return control().wanted_doorbells != 0; }
  [[nodiscard]] Doorbells take_doorbells() {
    return Doorbells{control().wanted_doorbells.exchange(0)};
  }
  bool is_reader_on_this_core() const;
  // Has the reader ring us before it next sleeps. False if it may be asleep already.
  bool ask_for_reminder() {
    if (control().writer_wants_reminder == 0) control().writer_wants_reminder = 1;
    return !wants_doorbell();
  }
  bool has_reader_closed() const { return control().reader_has_closed != 0; }

  std::uint64_t position() const { return head_; }
  std::uint64_t unpublished() const { return head_ - published_; }
  // How far the reader has come. This fetches a line that the reader writes, so ask rarely.
  std::uint64_t consumed();
  bool is_lossless() const { return control().reader_is_lossless.load(std::memory_order_relaxed); }
  bool is_paused(wire::Qpn qpn) const;

  void leave_receipt(const wire::Receipt& receipt);
  // For a connection that has ended. The same two QPs may use the same PSNs again.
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
  std::uint64_t clear_until_ = 0;  // Known to be within both the room and the extent.
  std::uint64_t taken_back_ = 0;
  std::uint64_t first_word_ = 0;  // The ready word at `published_`, held back.
  // The writer wraps here. It doubles for each lap that fills, so a quiet ring touches few pages.
  std::size_t extent_ = first_extent;
  bool was_full_ = false;
  std::size_t last_receipt_ = 0;
};

class RingReader : RingView {
 public:
  explicit RingReader(MutableBytes memory) : RingView{memory} {}

  // The next packet, or nothing. It stays valid until `release`.
  Bytes next();
  void release();
  std::uint64_t position() const { return position_; }

  // Tells the writer that no packet, nor its answer, will be dropped on purpose.
  void promise_no_loss() { control().reader_is_lossless = 1; }

  void pause(const wire::PausedQps& qps);
  // Only for a writer that has gone.
  std::vector<wire::Receipt> receipts() const;

  // Asks the writer to ring once, for its next packet. False if one is already waiting.
  [[nodiscard]] bool request_doorbell(Doorbell doorbell);
  void cancel_doorbells();
  // Follows a request for a doorbell. True if the writer must be rung.
  [[nodiscard]] bool take_reminder() {
    return control().writer_wants_reminder != 0 && control().writer_wants_reminder.exchange(0) != 0;
  }
  void close() { control().reader_has_closed = 1; }
  bool has_writer_closed() const { return control().writer_has_closed != 0; }
  bool has_packet() const;
  // True once the writer has written a record that cannot be. The ring is useless then.
  bool is_broken() const { return broken_; }

 private:
  std::uint32_t next_size() const;

  std::uint64_t position_ = 0;
  std::uint64_t released_ = 0;
  bool broken_ = false;
};

}  // namespace verbena::shm

#pragma once

#include <boost/container/static_vector.hpp>
#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <span>

#include "base/bytes.hpp"
#include "memory/key_cache.hpp"
#include "wire/headers.hpp"
#include "wire/opcode.hpp"

namespace verbena {

// Copies to or from memory that may have unmapped pages. Returns false if it meets one.
using GuardedCopy = bool (*)(std::byte* to, Bytes from);

// What one lane needs to reach the program's memory.
struct MemoryAccess {
  MemoryAccess(MemoryPools& pools, GuardedCopy copy, Trace* trace)
      : keys{pools, trace}, guarded_copy{copy}, address_space{pools.address_space} {}

  KeyCache keys;
  const GuardedCopy guarded_copy;
  AddressSpace* const address_space;
};

// The buffers of one message, after their keys, bounds and access rights have been checked. A list
// must not be kept beyond one packet or burst. WQEs store keys and translate them again each time,
// so that a deregistered MR is never accessed.
class ScatterList {
 public:
  explicit ScatterList(MemoryAccess& memory_access) : access_{memory_access} {}

  // These check and append buffers, so that every entry is checked before any data is copied. They
  // return false if an entry has a bad key, is out of bounds, or lacks an access right.
  [[nodiscard]] bool add_local(Protection protection, std::span<const ibv_sge> sges,
                               unsigned access);
  [[nodiscard]] bool add_remote(const Accessor& accessor, const wire::Reth& target,
                                unsigned access);
  // Unlike other requests, a FLUSH needs a valid key even for an empty range.
  [[nodiscard, gnu::noinline]] bool add_flushed(const Accessor& accessor, const wire::Reth& target,
                                                wire::Feth::Level level, unsigned access);
  // Replaces the list by only the first `length` bytes of these buffers.
  [[nodiscard, gnu::noinline]] bool assign_prefix(Protection protection,
                                                  std::span<const ibv_sge> sges,
                                                  std::uint64_t length, unsigned access);
  void add(const Memory& checked);

  std::uint64_t size() const { return size_; }
  bool may_be_unmapped() const { return may_be_unmapped_; }
  bool is_aligned_word() const;
  // The start of the data, or null unless it can be read directly, in one piece.
  const std::byte* contiguous() const { return is_plain() ? parts_.front().bytes.data() : nullptr; }

  // `gather` copies out of the buffers, and `scatter` copies into them. The range must lie within
  // `size()`. Both fail only if they meet an unmapped page.
  bool gather(std::uint64_t offset, MutableBytes out) const;
  // Like `gather`, but with streaming stores. It must not be called if `may_be_unmapped()`.
  [[gnu::noinline]] void stream(std::uint64_t offset, MutableBytes out) const;
  // With `ends_message`, the final word is stored last, and in one piece if it is aligned, because
  // some programs poll the end of the buffer to detect a message's arrival.
  [[nodiscard]] bool scatter(std::uint64_t offset, Bytes in, bool ends_message) const;
  // Applies a compare-and-swap or a fetch-and-add to an aligned word. Returns the word's original
  // value, or nothing if the word is unmapped.
  [[gnu::noinline]] std::optional<std::uint64_t> apply_atomic(
      wire::Operation operation, const wire::AtomicEth& operands) const;
  // Writes the memory of a FLUSH to its storage. Returns false if that fails.
  [[nodiscard, gnu::noinline]] bool persist() const;

 private:
  // The fast path, which nearly every list takes: one contiguous buffer with no unmapped pages.
  // Other lists use the out-of-line functions below.
  bool is_plain() const { return parts_.size() == 1 && !may_be_unmapped_; }
  bool add_local(Protection protection, const ibv_sge& sge, unsigned access);
  [[gnu::noinline]] bool add_each(Protection protection, std::span<const ibv_sge> sges,
                                  unsigned access);
  [[gnu::noinline]] bool gather_pieces(std::uint64_t offset, MutableBytes out) const;
  [[gnu::noinline]] bool scatter_pieces(std::uint64_t offset, Bytes in, bool ends_message) const;
  template <class Visit>
  bool for_each_piece(std::uint64_t offset, std::size_t length, Visit visit) const;

  MemoryAccess& access_;
  boost::container::static_vector<Memory, highest_limits.max_sge> parts_;
  std::uint64_t size_ = 0;
  bool may_be_unmapped_ = false;
  Mw::Lock window_lock_;
};

}  // namespace verbena

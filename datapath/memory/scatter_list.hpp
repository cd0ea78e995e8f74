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

// The program's memory under one message, already checked. It lives for one packet or burst and no
// longer: WQEs keep keys, and look them up again, so that a deregistered MR is never touched.
class ScatterList {
 public:
  explicit ScatterList(MemoryAccess& lane) : lane_{lane} {}

  // Checks every entry before any is used. False if one has a bad key, range or right.
  [[nodiscard]] bool add_local(Protection protection, std::span<const ibv_sge> sges,
                               unsigned access);
  [[nodiscard]] bool add_remote(const Accessor& accessor, const wire::Reth& target,
                                unsigned access);
  void add(const Memory& checked);

  std::uint64_t size() const { return size_; }
  bool may_have_holes() const { return may_have_holes_; }
  bool is_aligned_word() const;

  // The range must lie within `size()`. These fail only at a hole.
  bool gather(std::uint64_t offset, MutableBytes out) const;
  // The same with streaming stores, unless it `may_have_holes`.
  [[gnu::noinline]] void stream(std::uint64_t offset, MutableBytes out) const;
  // With `ends_message`, the last bytes land last and whole, for programs that watch them.
  [[nodiscard]] bool scatter(std::uint64_t offset, Bytes in, bool ends_message) const;
  // Applies a compare-and-swap or a fetch-and-add to an aligned word, and returns what it held.
  [[gnu::noinline]] std::optional<std::uint64_t> apply_atomic(
      wire::Operation operation, const wire::AtomicEth& operands) const;

 private:
  // Nearly every list is one stretch of ordinary memory. The others take the functions below.
  bool is_plain() const { return parts_.size() == 1 && !may_have_holes_; }
  bool add_local(Protection protection, const ibv_sge& sge, unsigned access);
  [[gnu::noinline]] bool add_each(Protection protection, std::span<const ibv_sge> sges,
                                  unsigned access);
  [[gnu::noinline]] bool gather_pieces(std::uint64_t offset, MutableBytes out) const;
  [[gnu::noinline]] bool scatter_pieces(std::uint64_t offset, Bytes in, bool ends_message) const;
  template <class Visit>
  bool for_each_piece(std::uint64_t offset, std::size_t length, Visit visit) const;

  MemoryAccess& lane_;
  boost::container::static_vector<MutableBytes, highest_limits.max_sge> parts_;
  std::uint64_t size_ = 0;
  bool may_have_holes_ = false;
  Mw::Lock window_lock_;
};

}  // namespace verbena

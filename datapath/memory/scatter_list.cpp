#include "memory/scatter_list.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/copy.hpp"
#include "base/streaming.hpp"

namespace verbena {
namespace {

template <class Word>
bool try_copy_ending_in(MutableBytes to, const std::byte* from) {
  if (to.size() < sizeof(Word)) return false;
  const std::size_t body = to.size() - sizeof(Word);
  if (reinterpret_cast<std::uintptr_t>(&to[body]) % sizeof(Word) != 0) return false;
  Word last = 0;
  std::memcpy(&last, from + body, sizeof last);
  if (body != 0) copy_in_halves(to.data(), {from, body});
  std::atomic_ref{*reinterpret_cast<Word*>(&to[body])}.store(last, std::memory_order_release);
  return true;
}

// Copies so that the last word is stored last, and only once. A plain memcpy may store bytes in any
// order, and may store a byte twice.
void copy_in_order(MutableBytes to, const std::byte* from) {
  if (!try_copy_ending_in<std::uint64_t>(to, from) && !try_copy_ending_in<std::uint32_t>(to, from))
    try_copy_ending_in<std::uint8_t>(to, from);
}

void copy_to_buffer(std::byte* to, Bytes from, bool is_end) {
  if (is_end)
    copy_in_order({to, from.size()}, from.data());
  else
    copy_in_halves(to, from);
}

bool guarded_copy_in_order(GuardedCopy copy, std::byte* to, Bytes from, bool is_end) {
  if (!is_end || from.size() <= atomic_size) return copy(to, from);
  const std::size_t body = from.size() - atomic_size;
  return copy(to, from.first(body)) && copy(to + body, from.subspan(body));
}

}  // namespace

bool ScatterList::add_local(Protection protection, std::span<const ibv_sge> sges, unsigned access) {
  if (sges.size() == 1) [[likely]]
    return add_local(protection, sges.front(), access);
  return add_each(protection, sges, access);
}

bool ScatterList::add_each(Protection protection, std::span<const ibv_sge> sges, unsigned access) {
  return std::ranges::all_of(
      sges, [&](const ibv_sge& sge) { return add_local(protection, sge, access); });
}

bool ScatterList::add_local(Protection protection, const ibv_sge& sge, unsigned access) {
  if (sge.length == 0) [[unlikely]]
    return true;  // An empty SGE accesses no memory, so the specification requires no valid key.
  const auto memory =
      access_.keys.translate(protection, wire::Key{sge.lkey}, {sge.addr, sge.length}, access);
  if (memory) add(*memory);
  return memory.has_value();
}

bool ScatterList::assign_prefix(Protection protection, std::span<const ibv_sge> sges,
                                std::uint64_t length, unsigned access) {
  parts_.clear();
  size_ = 0;
  return std::ranges::all_of(sges, [&](ibv_sge sge) {
    sge.length = static_cast<std::uint32_t>(std::min<std::uint64_t>(sge.length, length - size_));
    return add_local(protection, sge, access);
  });
}

bool ScatterList::add_remote(const Accessor& accessor, const wire::Reth& target, unsigned access) {
  if (target.length == 0) return true;
  const auto memory = access_.keys.translate(accessor, target.rkey, {target.address, target.length},
                                             access, window_lock_);
  if (memory) add(*memory);
  return memory.has_value();
}

bool ScatterList::add_flushed(const Accessor& accessor, const wire::Reth& target,
                              wire::Feth::Level level, unsigned access) {
  const Range range = level == wire::Feth::Level::region ? access_.keys.range_of(target.rkey)
                                                         : Range{target.address, target.length};
  const auto memory = access_.keys.translate(accessor, target.rkey, range, access, window_lock_);
  if (memory) add(*memory);
  return memory.has_value();
}

void ScatterList::add(const Memory& checked) {
  parts_.push_back(
      {{checked.bytes.data(), checked.bytes.size()}, checked.may_be_unmapped, checked.is_null});
  size_ += checked.bytes.size();
  may_be_unmapped_ = may_be_unmapped_ || checked.may_be_unmapped;
}

bool ScatterList::is_aligned_word() const {
  return reinterpret_cast<std::uintptr_t>(parts_.front().bytes.data()) % atomic_size == 0;
}

// Calls `visit(piece, done)` for each contiguous piece of the range, and stops if it returns false.
// `done` is the total length of the earlier pieces.
template <class Visit>
bool ScatterList::for_each_piece(std::uint64_t offset, std::size_t length, Visit visit) const {
  std::size_t done = 0;
  for (auto part = parts_.begin(); done < length; ++part) {
    if (offset >= part->bytes.size()) {
      offset -= part->bytes.size();
      continue;
    }
    Memory piece = *part;
    const std::size_t size = std::min(part->bytes.size() - offset, length - done);
    // A null MR's addresses may be anything, even 0, so nothing is added to them.
    piece.bytes = {part->is_null ? nullptr : &part->bytes[offset], size};
    if (!visit(piece, done)) return false;
    done += size;
    offset = 0;
  }
  return true;
}

bool ScatterList::gather(std::uint64_t offset, MutableBytes out) const {
  if (!is_plain()) [[unlikely]]
    return gather_pieces(offset, out);
  std::memcpy(out.data(), parts_.front().bytes.data() + offset, out.size());
  return true;
}

bool ScatterList::gather_pieces(std::uint64_t offset, MutableBytes out) const {
  return for_each_piece(offset, out.size(), [&](const Memory& piece, std::size_t done) {
    if (piece.is_null)
      std::memset(&out[done], 0, piece.bytes.size());
    else if (piece.may_be_unmapped)
      return access_.guarded_copy(&out[done], piece.bytes);
    else
      std::memcpy(&out[done], piece.bytes.data(), piece.bytes.size());
    return true;
  });
}

void ScatterList::stream(std::uint64_t offset, MutableBytes out) const {
  for_each_piece(offset, out.size(), [&](const Memory& piece, std::size_t done) {
    streaming::copy(out.subspan(done, piece.bytes.size()), piece.bytes.data());
    return true;
  });
}

bool ScatterList::scatter(std::uint64_t offset, Bytes in, bool ends_message) const {
  if (!is_plain()) [[unlikely]]
    return scatter_pieces(offset, in, ends_message);
  copy_to_buffer(parts_.front().bytes.data() + offset, in, ends_message);
  return true;
}

bool ScatterList::scatter_pieces(std::uint64_t offset, Bytes in, bool ends_message) const {
  return for_each_piece(offset, in.size(), [&](const Memory& piece, std::size_t done) {
    if (piece.is_null) return true;
    const bool is_end = ends_message && done + piece.bytes.size() == in.size();
    const Bytes from = in.subspan(done, piece.bytes.size());
    if (piece.may_be_unmapped)
      return guarded_copy_in_order(access_.guarded_copy, piece.bytes.data(), from, is_end);
    copy_to_buffer(piece.bytes.data(), from, is_end);
    return true;
  });
}

std::optional<std::uint64_t> ScatterList::apply_atomic(wire::Operation operation,
                                                       const wire::AtomicEth& operands) const {
  auto& word = *reinterpret_cast<std::uint64_t*>(parts_.front().bytes.data());
  AddressSpace* address_space = access_.address_space;
  return may_be_unmapped_ && address_space
             ? address_space->apply_guarded_atomic(word, operation, operands)
             : verbena::apply_atomic(word, operation, operands);
}

bool ScatterList::persist() const {
  return !access_.address_space || access_.address_space->persist(parts_.front().bytes);
}

}  // namespace verbena

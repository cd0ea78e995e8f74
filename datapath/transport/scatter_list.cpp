#include "transport/scatter_list.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace verbena {
namespace {

// A link's buffer was last read on another core. Long copies take its cache lines back sooner if
// they start on the boundary of one.
void copy_to_link(std::byte* to, Bytes from) {
  constexpr std::size_t cache_line = 64;
  constexpr std::size_t long_copy = 2048;
  if (from.size() >= long_copy) {
    const std::size_t head = -reinterpret_cast<std::uintptr_t>(to) % cache_line;
    to = std::copy_n(from.data(), head, to);
    from = from.subspan(head);
  }
  std::memcpy(to, from.data(), from.size());
}

template <class Word>
bool try_copy_ending_in(MutableBytes to, const std::byte* from) {
  if (to.size() < sizeof(Word)) return false;
  const std::size_t body = to.size() - sizeof(Word);
  if (reinterpret_cast<std::uintptr_t>(&to[body]) % sizeof(Word) != 0) return false;
  Word last = 0;
  std::memcpy(&last, from + body, sizeof last);
  std::memcpy(to.data(), from, body);
  std::atomic_ref{*reinterpret_cast<Word*>(&to[body])}.store(last, std::memory_order_release);
  return true;
}

// memcpy may store in any order, and may store a byte twice.
void copy_in_order(MutableBytes to, const std::byte* from) {
  if (!try_copy_ending_in<std::uint64_t>(to, from) && !try_copy_ending_in<std::uint32_t>(to, from))
    try_copy_ending_in<std::uint8_t>(to, from);
}

}  // namespace

bool ScatterList::add(Connection& connection, std::span<const ibv_sge> sges, unsigned access) {
  return std::ranges::all_of(sges, [&](const ibv_sge& sge) {
    return add(connection, wire::Key{sge.lkey}, {sge.addr, sge.length}, access);
  });
}

bool ScatterList::add(Connection& connection, wire::Key key, Range range, unsigned access) {
  if (range.length == 0) return true;  // No access, so the specification asks for no valid key.
  const auto memory = connection.world.mrs.translate(key, connection.qp.pd(), range, access);
  if (memory) add(*memory);
  return memory.has_value();
}

void ScatterList::add(MutableBytes checked) {
  parts_.push_back(checked);
  size_ += checked.size();
}

// Calls `visit(piece, done)`, where `done` is the length of the pieces before it.
template <class Visit>
void ScatterList::for_each_piece(std::uint64_t offset, std::size_t length, Visit visit) const {
  std::size_t done = 0;
  for (auto part = parts_.begin(); done < length; ++part) {
    if (offset >= part->size()) {
      offset -= part->size();
      continue;
    }
    const MutableBytes piece =
        part->subspan(offset, std::min(part->size() - offset, length - done));
    visit(piece, done);
    done += piece.size();
    offset = 0;
  }
}

void ScatterList::gather(std::uint64_t offset, MutableBytes out) const {
  for_each_piece(offset, out.size(),
                 [&](MutableBytes piece, std::size_t done) { copy_to_link(&out[done], piece); });
}

void ScatterList::scatter(std::uint64_t offset, Bytes in, bool ends_message) const {
  for_each_piece(offset, in.size(), [&](MutableBytes piece, std::size_t done) {
    if (ends_message && done + piece.size() == in.size())
      copy_in_order(piece, &in[done]);
    else
      std::memcpy(piece.data(), &in[done], piece.size());
  });
}

}  // namespace verbena

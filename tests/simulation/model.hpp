#pragma once

#include <infiniband/verbs.h>

#include <span>
#include <vector>

#include "simulation/chance.hpp"

// The reference model: the requests that one end of a connection will post, and their expected
// effects on memory. It does not depend on the transport.

namespace verbena::simulation {

using Image = std::vector<std::uint8_t>;

// An end's memory is four MRs, with unregistered bytes around each.
enum Area : std::uint8_t { source, exposed, results, receives, area_count };
inline constexpr std::uint32_t area_stride = 16 << 10;
inline constexpr std::uint32_t guard_size = 64;
inline constexpr std::uint32_t area_size = area_stride - 2 * guard_size;
inline constexpr std::uint32_t memory_size = area_count * area_stride;
constexpr std::uint32_t start_of(Area area) { return area * area_stride + guard_size; }

struct Operation {
  bool is_send() const { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }
  bool has_immediate() const {
    return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
  bool uses_a_receive() const { return is_send() || has_immediate(); }
  bool is_atomic() const {
    return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
  }
  bool fetches() const { return opcode == IBV_WR_RDMA_READ || is_atomic(); }

  Time at;  // When it is posted, if the connection is up by then.
  ibv_wr_opcode opcode{};
  unsigned flags = 0;
  std::uint32_t length = 0;
  std::uint32_t local = 0;  // `local` and `remote` are offsets into each end's memory.
  std::uint32_t remote = 0;
  std::uint64_t compare_or_add = 0;
  std::uint64_t swap = 0;
  Image stored;   // The bytes that the operation writes at `remote`.
  Image fetched;  // The bytes that the operation reads into `local`.
};

Image noise(Chance& chance);

// Plans one end's operations. The last few are posted after `calm_at`, when the network has stopped
// injecting faults.
std::vector<Operation> plan(Chance& chance, const Image& ours, Image theirs, Duration storm_length,
                            Time calm_at);

// Returns whether the exposed area matches the result of the first `least` or more operations, each
// applied once and in order. The last of them may stop at a packet boundary.
bool is_explained(const Image& actual, Image initial, std::span<const Operation> operations,
                  std::size_t least, std::uint32_t mtu);

inline bool holds(const Image& memory, std::uint32_t at, const Image& wanted) {
  return std::equal(wanted.begin(), wanted.end(), memory.begin() + at);
}

inline Image part_of(const Image& memory, std::uint32_t at, std::uint32_t length) {
  return {memory.begin() + at, memory.begin() + at + length};
}

}  // namespace verbena::simulation

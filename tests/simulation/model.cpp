#include "simulation/model.hpp"

#include <algorithm>
#include <cstring>

#include "base/newer_verbs.hpp"

namespace verbena::simulation {
namespace {

constexpr std::uint32_t word = sizeof(std::uint64_t);

std::uint32_t choose_length(Chance& chance) {
  const std::uint32_t near_a_boundary = 256 * (1 + chance.below(4)) + chance.below(3) - 1;
  return chance.one_of(
      {0U, chance.below(65), near_a_boundary, chance.below(2000), chance.below(8000)});
}

void plan_atomic(Chance& chance, Operation& operation, const Image& theirs) {
  operation.length = word;
  operation.remote = start_of(exposed) + word * chance.below(3);
  std::uint64_t value = 0;
  std::memcpy(&value, &theirs[operation.remote], word);
  operation.swap = chance.bits();
  operation.compare_or_add = chance.percent(50) ? value : chance.bits();
  if (operation.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
    value += operation.compare_or_add;
  else if (value == operation.compare_or_add)
    value = operation.swap;
  operation.stored.resize(word);
  std::memcpy(operation.stored.data(), &value, word);
}

// A retransmitted READ may see what later requests wrote, unless those requests are fenced.
bool needs_fence(const Operation& later, std::span<const Operation> earlier) {
  return !later.stored.empty() && std::ranges::any_of(earlier, [&](const Operation& one) {
    return one.opcode == IBV_WR_RDMA_READ && one.remote < later.remote + later.length &&
           later.remote < one.remote + one.length;
  });
}

// Allocates pieces of an area that never overlap. A piece that does not fit is shortened.
struct Slots {
  std::uint32_t take(std::uint32_t& length) {
    constexpr std::uint32_t kept_for_small_ones = 2048;
    if (used + length > area_size - kept_for_small_ones) length = std::min(length, 2 * word);
    return start_of(area) + std::exchange(used, used + length + 3);
  }

  Area area{};
  std::uint32_t used = 0;
};

}  // namespace

Image noise(Chance& chance) {
  Image image(memory_size);
  for (std::uint64_t at = 0, value = chance.bits() | 1; at < memory_size; at += word) {
    value = (value ^ value >> 29) * 0x9e3779b97f4a7c15 + at;
    std::memcpy(&image[at], &value, word);
  }
  return image;
}

std::vector<Operation> plan(Chance& chance, const Image& ours, Image theirs, Duration storm_length,
                            Time calm_at) {
  const std::uint32_t in_the_storm = chance.below(48);
  std::vector<Operation> operations;
  Slots result_slots{results};
  Slots receive_slots{receives};
  Time at{};
  for (std::uint32_t i = 0; i < in_the_storm + 3; ++i) {
    if (chance.percent(30)) at += chance.up_to(storm_length / 8);
    if (i == in_the_storm) at = std::max(at, calm_at);
    Operation one{.at = at,
                  .opcode = chance.one_of({IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                                           IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
                                           IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP,
                                           IBV_WR_ATOMIC_WRITE, newer::wr_flush}),
                  .length = choose_length(chance)};

    if (one.is_atomic()) {
      plan_atomic(chance, one, theirs);
    } else if (one.opcode == IBV_WR_ATOMIC_WRITE) {
      one.length = word;
      one.remote = start_of(exposed) + word * chance.below(3);
    } else if (one.is_send()) {
      one.remote = receive_slots.take(one.length);
    } else {
      one.remote = start_of(exposed) + chance.one_of({0U, chance.below(area_size - one.length),
                                                      area_size - one.length});
    }

    if (one.fetches()) {
      one.local = result_slots.take(one.length);
      one.fetched = part_of(theirs, one.remote, one.length);
    } else if (one.opcode != newer::wr_flush) {
      one.local = start_of(source) + chance.below(area_size - one.length + 1);
      one.stored = part_of(ours, one.local, one.length);
      if (one.length <= 64 && chance.percent(50)) one.flags |= IBV_SEND_INLINE;
    }
    std::ranges::copy(one.stored, theirs.begin() + one.remote);

    if (i >= in_the_storm || chance.percent(70)) one.flags |= IBV_SEND_SIGNALED;
    if (needs_fence(one, operations)) one.flags |= IBV_SEND_FENCE;
    operations.push_back(std::move(one));
  }
  return operations;
}

bool is_explained(const Image& actual, Image initial, std::span<const Operation> operations,
                  std::size_t least, std::uint32_t mtu) {
  const auto matches = [&] {
    return std::memcmp(&actual[start_of(exposed)], &initial[start_of(exposed)], area_size) == 0;
  };
  for (std::size_t index = 0; index < operations.size(); ++index) {
    const Image& stored = operations[index].stored;
    for (std::size_t done = 0; done < stored.size(); done += mtu) {
      if (index >= least && matches()) return true;
      std::copy_n(&stored[done], std::min<std::size_t>(mtu, stored.size() - done),
                  &initial[operations[index].remote + done]);
    }
  }
  return matches();
}

}  // namespace verbena::simulation

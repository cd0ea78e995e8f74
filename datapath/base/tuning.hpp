#pragma once

#include <cstddef>
#include <cstdint>

#include "base/time.hpp"

// Every number that trades speed against processor time in the progress layer and the links. None
// decides whether a packet arrives or a sleeper wakes, only how soon. The costs that they mention
// are those of a virtual machine, where waking another core takes 35 us and setting a timer 9 us.

namespace verbena::tuning {

// Taking the lease sets a timer, so a program must first poll for about as long as that takes.
inline constexpr std::uint32_t polls_for_lease = 256;
// A lease starts at the first, so that a packet for a program that has just stopped calling lands
// within 200 us. With steady traffic it doubles up to the second, where timers cost 1%.
inline constexpr Duration shortest_lease = 120us;
inline constexpr Duration longest_lease = 2ms;
// About what a wake-up takes, so there is no gain in looking more often: at lanes that no poll
// runs, at a link that is full, or at a DPDK port.
inline constexpr Duration shortest_interval = 20us;
// For work that is not worth doing with every poll: parking rings, steering, reading ICMP errors,
// and retrying a link that has long been full.
inline constexpr Duration housekeeping_interval = 2ms;
// How long a packet lies unread before its writer rings, whether or not the reader has asked.
inline constexpr Duration unread_timeout = 40us;

// A QP with so many requests outstanding is streaming, and waits for no single one. Its posts are
// then sent in batches of so many.
inline constexpr std::uint32_t batching_depth = 8;
inline constexpr std::uint32_t post_batch = 16;

// A spin must outlast the peer's wake-up and its answer, or two sleepers never both start to spin.
inline constexpr Duration spin_length = 60us;
// Where spinning never pays, as on one core, so many waits share the cost of one more try.
inline constexpr std::uint32_t most_skipped_spins = 255;

// So many empty polls in a row, each so soon after the last, are a thread that only waits.
inline constexpr std::uint32_t idle_polls = 16;
inline constexpr Duration longest_idle_poll = 5us;
// How often an idle poller asks whether it has had to wait for a processor, which takes 10 us.
inline constexpr Duration contention_interval = 10ms;
// How long a yes stands, since a thread that sleeps no longer sees the contention.
inline constexpr Duration contention_memory = 250ms;
// After a yield that has lost it a time slice, a poller sleeps instead for so many times as long.
inline constexpr int yield_penalty = 20;

// A thread that takes a lock so often in a row has saved more than the end of its favour will cost.
inline constexpr std::uint32_t locks_for_bias = 4096;

// A DPDK port has no descriptor. This bounds both the delay of a first packet and the idle cost.
inline constexpr Duration longest_nic_nap = 30ms;

// A lane parks no idle ring while it has only so many, since polling one takes a few nanoseconds.
inline constexpr std::size_t always_polled_rings = 4;
// Packets that a lane takes from a link before it answers them.
inline constexpr std::size_t receive_burst = 32;
// Past so many bytes, the reader may start on a burst while the writer is still building it.
inline constexpr std::uint64_t publish_size = 16 << 10;

// A shorter copy has too few whole cache lines to gain from streaming stores.
inline constexpr std::size_t least_streamed_size = 1024;
// They are not tried while a lap of the ring takes less, since memory is not that much faster.
inline constexpr Duration fast_lap = 500us;
// A trial of the other kind of store takes two laps, so this keeps its cost near 1%.
inline constexpr int most_laps_between_trials = 192;

// How long a WRITE's completion may wait for the peer's answering WRITE. It outlasts a short lease.
inline constexpr Duration completion_delay = 200us;
// After such waits have failed, so many answered WRITEs in a row bring them back.
inline constexpr std::uint32_t most_answers_needed = 1024;

}  // namespace verbena::tuning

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
// How often the holder of the lease runs the lanes that no poll has run. About one wake-up.
inline constexpr Duration sweep_interval = 20us;
// How long a packet lies unread before its writer rings, whether or not the reader has asked.
inline constexpr Duration unread_timeout = 40us;

// A QP with so many requests outstanding is streaming, and waits for no single one. Its posts are
// then sent in batches of so many.
inline constexpr std::uint32_t batching_depth = 8;
inline constexpr std::uint32_t post_batch = 16;
// On shared memory, so many such posts take less time than `unread_timeout`.
inline constexpr std::uint32_t most_posts_between_runs = 128;

// A spin must outlast the peer's wake-up and its answer, or two sleepers never both start to spin.
inline constexpr Duration spin_length = 60us;
// Where spinning never pays, as on one core, so many waits share the cost of one more try.
inline constexpr std::uint32_t most_skipped_spins = 255;
// How long the progress thread runs the lanes before it looks at its descriptors again.
inline constexpr Duration duty_interval = 200us;

// So many empty polls in a row, each so soon after the last, are a thread that only waits.
inline constexpr std::uint32_t idle_polls = 16;
inline constexpr Duration longest_idle_poll = 5us;
// How often an idle poller asks whether it has had to wait for a processor, which takes 10 us.
inline constexpr Duration contention_interval = 10ms;
// How long a yes stands, since a thread that sleeps no longer sees the contention.
inline constexpr Duration contention_memory = 250ms;

// A thread that takes a lock so often in a row has saved more than the end of its favour will cost.
inline constexpr std::uint32_t locks_for_favour = 4096;

// A full link does not say when it has room again. It is retried after as long as it has been full.
inline constexpr Duration shortest_retry = 20us;
inline constexpr Duration longest_retry = 2ms;
// A DPDK port has no descriptor. This bounds both the delay of a first packet and the idle cost.
inline constexpr Duration longest_nic_nap = 30ms;
// Steering and ICMP errors need system calls of their own, so not every poll looks at them.
inline constexpr Duration udp_chores_interval = 1ms;

// A lane stops polling a ring that has been idle for this long, unless it has no more than so many.
inline constexpr Duration parking_interval = 2ms;
inline constexpr std::size_t always_polled_rings = 4;
// Packets that one ACK may answer, on shared memory.
inline constexpr std::size_t receive_burst = 32;
// Past so many bytes, the reader may start on a burst while the writer is still building it.
inline constexpr std::uint64_t publish_size = 16 << 10;

}  // namespace verbena::tuning

#pragma once

#include <cstddef>
#include <cstdint>

#include "base/time.hpp"

// The tuning constants of the progress layer and the links: those that trade latency against
// processor time. None of them decides whether a packet arrives or a sleeping thread wakes, only
// how soon. Protocol timeouts and buffer sizes are with the code that uses them. The costs below
// were measured in a virtual machine, where waking another core takes 35 us and setting a timer 9
// us.

namespace verbena::tuning {

// Taking the lease sets a timer. So a program gets it only after polling for about as long as that
// takes.
inline constexpr std::uint32_t polls_for_lease = 256;
// A lease starts at `shortest_lease`, so that a packet lands within 200 us of the program's last
// call. With steady traffic it doubles up to `longest_lease`, where setting timers costs 1% of the
// time.
inline constexpr Duration shortest_lease = 120us;
inline constexpr Duration longest_lease = 2ms;
// A lease is renewed half-way. But a thread that polls on a core of its own renews the longest
// lease only this long before its end, since each renewal delays a message and so adds to the tail
// latency.
inline constexpr Duration poller_renewal_margin = 200us;
// How often we look at lanes that no thread polls, at a link that is full, or at a DPDK port. A
// wake-up takes about this long, so looking more often would gain nothing.
inline constexpr Duration shortest_interval = 20us;
// How often we do work that is too slow for every poll: parking idle rings, updating the UDP
// steering, reading ICMP errors, and retrying a link that has long been full.
inline constexpr Duration housekeeping_interval = 2ms;
// How long a packet stays unread in a ring before its writer rings the doorbell unasked.
inline constexpr Duration unread_timeout = 40us;

// With `batching_depth` requests outstanding on a QP, the latency of one request hardly matters.
// Its posts are then sent in batches of `post_batch`.
inline constexpr std::uint32_t batching_depth = 8;
inline constexpr std::uint32_t post_batch = 16;

// How long a thread spins before it sleeps. This must cover the peer's wake-up and its answer, or
// two threads that both sleep would never both start to spin.
inline constexpr Duration spin_length = 60us;
// Where spinning never succeeds, as on one core, it is tried only once in this many waits.
inline constexpr std::uint32_t most_skipped_spins = 255;

// A thread counts as idle after `idle_polls` empty polls in a row, with at most `longest_idle_poll`
// between any two.
inline constexpr std::uint32_t idle_polls = 16;
inline constexpr Duration longest_idle_poll = 5us;
// How often an idle poller asks the kernel whether it has had to wait for a processor. Asking takes
// 10 us.
inline constexpr Duration contention_interval = 10ms;
// How long a thread goes on assuming contention, since it cannot see any once it has begun to
// sleep.
inline constexpr Duration contention_memory = 250ms;
// If a yield loses a poller a time slice, it sleeps instead of yielding for this many times as
// long.
inline constexpr int yield_penalty = 20;

// A lock becomes biased to a thread that takes it this often in a row. By then the thread has saved
// more time than revoking the bias will cost.
inline constexpr std::uint32_t locks_for_bias = 4096;

// The longest sleep between two polls of an idle DPDK port that has no receive interrupt. It trades
// the delay of a first packet against the idle cost.
inline constexpr Duration longest_nic_sleep = 30ms;

// A lane with no more than this many rings polls them all, since polling one takes a few
// nanoseconds.
inline constexpr std::size_t always_polled_rings = 4;
// The most packets that a lane takes from a link at once. It usually sends their ACKs next.
inline constexpr std::size_t receive_burst = 32;
// On a DPDK port, several bursts share one ACK if their messages average at least this many
// packets.
inline constexpr std::size_t long_message_packets = 4;
// Before it lends more buffers, a ring's writer publishes if this many bytes are waiting. The
// reader can then start on a long message early.
inline constexpr std::uint64_t publish_size = 16 << 10;

// The shortest payload that is copied with streaming stores. A shorter one has too few whole cache
// lines.
inline constexpr std::size_t least_streamed_size = 1024;
// Streaming stores are not tried while one lap of the ring takes less than this, as they could not
// be faster.
inline constexpr Duration fast_lap = 500us;
// A trial of the other kind of store takes two laps of the ring, so this keeps its cost near 1%.
inline constexpr int most_laps_between_trials = 192;

// How long a WRITE's completion may wait for the peer's answering WRITE. It is longer than the
// shortest lease.
inline constexpr Duration completion_delay = 200us;
// After such waits have timed out, it takes at most this many ping-pongs in a row to enable them
// again.
inline constexpr std::uint32_t most_answers_needed = 1024;

}  // namespace verbena::tuning

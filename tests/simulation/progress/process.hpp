#pragma once

#include <array>

#include "device/event_queue.hpp"
#include "device/qp_numbers.hpp"
#include "lessons/explored_platform.hpp"
#include "progress/event_waiter.hpp"
#include "progress/poller.hpp"
#include "progress/progress_thread.hpp"

namespace verbena::simulation {

// The production progress layer of one process, assembled as the engine assembles it.
struct Process {
  // One link for each of the two lanes, or none.
  using Network = std::array<std::unique_ptr<Link>, 2>;

  Process(fabric::ProcessId id, fabric::Registry& registry, Network network, bool is_contended);

  lab::ExploredPlatform platform;
  Objects objects{Limits{}, 1};
  shm::PeerTable peers;
  Lanes lanes;
  Lease lease{lanes, false};
  Poller poller{lanes, lease};
  EventWaiter waiter{lanes, lease};
  QpNumbers numbers;
  ProgressThread thread{lanes, lease, {}};
};

// An RC QP with a CQ, a channel and a word of memory, and the calls that a program makes on them.
class Endpoint {
 public:
  static constexpr std::uint32_t depth = 64;

  // How a program waits for completions.
  enum class Manner : std::uint8_t { polls, reads_channel, uses_epoll, uses_select };

  Endpoint(Process& process, unsigned lane);
  Endpoint(const Endpoint&) = delete;
  ~Endpoint();
  void connect(const Endpoint& peer);

  // A WRITE puts `value` into the peer's word.
  void post(ibv_wr_opcode opcode, std::uint64_t value);
  void post_receives(unsigned count);
  std::uint64_t word() const { return word_; }

  // Returns when `count` more completions have come.
  void wait_for(unsigned count, Manner manner);
  void poll_in_vain(unsigned times);

 private:
  unsigned poll(unsigned most);
  void wait_for_an_event(Manner manner);
  void wait_in_the_shim(EventWaiter::Call call);
  bool has_event() const;

  Process& process_;
  Lane& lane_;
  const std::shared_ptr<EventQueue> events_ = std::make_shared<EventQueue>();
  const os::Fd channel_ = events_->share_descriptor();
  std::uint64_t word_ = 0;
  Handle<Pd> pd_;
  Handle<Mr> mr_;
  std::uint32_t key_ = 0;
  std::uint32_t peer_key_ = 0;
  Ref<Cq> cq_;
  Ref<Qp> qp_;
};

}  // namespace verbena::simulation

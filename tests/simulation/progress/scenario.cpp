// Runs the production lanes, rings and progress thread on the explorer's clock and threads. The
// seed decides where threads are pre-empted. Two processes exchange messages in rounds. In each
// round, each program polls, blocks or stops calling verbs. The run fails if a message is pending
// while all threads sleep for longer than the design allows.

#include "explorer/scenario.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <list>

#include "explorer/guarded_heap.hpp"
#include "simulation/play.hpp"
#include "simulation/progress/link.hpp"
#include "simulation/progress/process.hpp"

namespace verbena::simulation {
namespace {

using Manner = Endpoint::Manner;

// The parameters that stay fixed for a whole run.
struct Setting {
  explicit Setting(Chance& chance)
      : has_network{chance.percent(30)},
        cable{!has_network || chance.percent(70), has_network && chance.percent(20)},
        is_contended{chance.percent(40)},
        connections{chance.percent(30) ? 2U : 1U},
        is_loopback{!has_network && connections == 1 && chance.percent(15)} {}

  // Whether each packet wakes its receiver, and only one thread of each process waits for one.
  bool is_plain() const {
    return cable.has_descriptor && !cable.is_ever_full && connections == 1 && !is_loopback;
  }

  bool has_network;
  CableEnd::Traits cable;
  bool is_contended;
  unsigned connections;  // Each connection has a thread at both ends.
  bool is_loopback;
};

// In a round, one end posts some requests, and both ends wait until these have taken effect.
struct Round {
  struct Side {
    Duration pause;  // How long this end makes no call before the round.
    unsigned polls;  // How many times it then polls its empty CQ.
    Manner manner;
  };

  Round(Chance& chance, const Setting& setting, std::array<Manner, 2> habits);

  // The limit on how long all threads may sleep between the last post and its effect.
  Duration allowed_delay(const Setting& setting, bool is_first) const;

  unsigned sender;
  std::array<Side, 2> sides{};
  unsigned requests;
  bool are_writes;         // The receiver of WRITEs makes no call.
  bool sender_stops;       // The sender makes no call until the requests have arrived.
  bool receives_are_late;  // The sender then gets RNR NAKs, and needs its timer.

  // The progress of the round.
  unsigned ready = 0;
  std::optional<Duration> posted_at;
  bool has_arrived = false;
  unsigned done = 0;
};

Manner any_manner(Chance& chance) { return static_cast<Manner>(chance.below(4)); }

Round::Round(Chance& chance, const Setting& setting, std::array<Manner, 2> habits)
    : sender{chance.below(2)},
      requests{chance.one_of({1U, 1U, 1U, 3U, 12U, 40U})},
      are_writes{chance.percent(25)},
      sender_stops{chance.percent(30)},
      receives_are_late{!are_writes && chance.percent(8)} {
  for (const unsigned end : {0U, 1U})
    sides.at(end) = {chance.one_of<Duration>({0us, 0us, 0us, 0us, 0us, 70us, 5ms}),
                     !setting.is_contended && chance.percent(15) ? tuning::polls_for_lease : 0,
                     chance.percent(80) ? habits.at(end) : any_manner(chance)};
}

Duration Round::allowed_delay(const Setting& setting, bool is_first) const {
  // At either end, the lease may keep doubling up to its maximum while its holder sleeps.
  const Duration any = 4 * tuning::longest_lease + 2 * tuning::housekeeping_interval;
  if (!setting.is_plain() || receives_are_late) return any;
  const Duration young_lease = setting.is_contended ? any : tuning::shortest_lease;
  if (!are_writes && sides.at(1 - sender).manner != Manner::uses_select) {
    const bool sender_leaves = sender_stops || sides.at(sender).manner == Manner::uses_select;
    return sender_leaves && requests > tuning::batching_depth ? young_lease : 0ns;
  }
  return is_first ? young_lease : any;
}

class Conversation {
 public:
  Conversation(Chance& chance, const Setting& setting, std::array<Process*, 2> processes);

  void take_part(unsigned end);
  void count(Tally& tally) const;
  void print() const;

 private:
  void pause(Duration duration) const {
    run_.block({[] { return false; }, run_.now + duration});
  }
  static void meet(unsigned& count);
  void send(Endpoint& endpoint, Round& round);
  void receive(Endpoint& endpoint, Round& round);
  std::uint64_t number_of(const Round& round) const { return &round - rounds_.data() + 1; }

  explorer::Run& run_ = *explorer::Run::current();
  const Setting& setting_;
  std::array<std::optional<Endpoint>, 2> ends_;
  std::vector<Round> rounds_;
  unsigned connected_ = 0;
  unsigned late_arrivals_ = 0;
};

Conversation::Conversation(Chance& chance, const Setting& setting,
                           std::array<Process*, 2> processes)
    : setting_{setting} {
  const unsigned lane = chance.below(2);
  ends_[0].emplace(*processes[0], lane);
  ends_[1].emplace(*processes[1], setting.has_network ? lane : chance.below(2));
  const std::array habits{any_manner(chance), any_manner(chance)};
  for (unsigned left = 1 + chance.below(10); left > 0; --left)
    rounds_.emplace_back(chance, setting, habits);
}

void Conversation::meet(unsigned& count) {
  ++count;
  explorer::await([&] { return count == 2; });
}

void Conversation::take_part(unsigned end) {
  Endpoint& endpoint = *ends_.at(end);
  endpoint.connect(*ends_.at(1 - end));
  meet(connected_);
  for (Round& round : rounds_) {
    const Round::Side& side = round.sides.at(end);
    pause(side.pause);
    endpoint.poll_in_vain(side.polls);
    if (end != round.sender && !round.are_writes && !round.receives_are_late)
      endpoint.post_receives(round.requests);
    meet(round.ready);
    end == round.sender ? send(endpoint, round) : receive(endpoint, round);
    meet(round.done);
  }
}

void Conversation::send(Endpoint& endpoint, Round& round) {
  for (unsigned left = round.requests; left > 0; --left) {
    if (left == 1) round.posted_at = run_.slept;
    endpoint.post(round.are_writes ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
                  left == 1 ? number_of(round) : 0);
  }
  if (round.sender_stops) explorer::await([&] { return round.has_arrived; });
  endpoint.wait_for(round.requests, round.sides.at(round.sender).manner);
}

void Conversation::receive(Endpoint& endpoint, Round& round) {
  if (round.receives_are_late) {
    pause(1ms);
    endpoint.post_receives(round.requests);
  }
  if (round.are_writes)
    explorer::await([&] { return endpoint.word() == number_of(round); });
  else
    endpoint.wait_for(round.requests, round.sides.at(1 - round.sender).manner);
  explorer::expect(endpoint.word() == number_of(round), "the last message is not in place");

  const Duration delay = run_.slept - round.posted_at.value();
  explorer::expect(delay <= round.allowed_delay(setting_, number_of(round) == 1),
                   fmt::format("in round {}, every thread sleeps for {} us while a message waits",
                               number_of(round), delay / 1us),
                   explorer::Failure::Kind::lost_wake_up);
  if (delay != 0ns) ++late_arrivals_;
  round.has_arrived = true;
}

void Conversation::count(Tally& tally) const {
  const explorer::GuardedHeap::Bypass bypass;
  tally["rounds"] += rounds_.size();
  tally["rounds that have waited for a timer"] += late_arrivals_;
  for (const Round& round : rounds_)
    tally["rounds that may wait for nothing"] +=
        round.allowed_delay(setting_, false) == 0ns ? 1 : 0;
}

void Conversation::print() const {
  constexpr std::array manners{"polls", "reads its channel", "uses epoll", "uses select"};
  const explorer::GuardedHeap::Bypass bypass;
  for (const Round& round : rounds_) {
    const auto describe = [&](unsigned end) {
      const Round::Side& side = round.sides.at(end);
      return fmt::format("end {} pauses {} us, polls {} times, and {}", end, side.pause / 1us,
                         side.polls, manners.at(static_cast<unsigned>(side.manner)));
    };
    fmt::print("round {}: {} {}{}{}\n  from {}\n  to   {}\n", number_of(round), round.requests,
               round.are_writes ? "WRITEs" : "SENDs",
               round.sender_stops ? ", and no more calls" : "",
               round.receives_are_late ? ", with late receives" : "", describe(round.sender),
               describe(1 - round.sender));
  }
}

// Process IDs are used in socket names, so they must not collide with those of other runs. The seed
// decides which process has the lower ID.
fabric::ProcessId process_id(unsigned number) {
  return fabric::ProcessId{static_cast<std::uint64_t>(getpid()) << 16 | number << 8};
}

// A cable joins each lane of one process to the same lane of the other.
std::array<Process::Network, 2> lay_cables(CableEnd::Traits traits, Chance& chance) {
  const std::array watched{std::make_shared<const os::Epoll>(),
                           std::make_shared<const os::Epoll>()};
  std::array<Process::Network, 2> networks;
  for (const unsigned lane : {0U, 1U}) {
    auto one = std::make_unique<CableEnd>(traits, chance, watched[0]);
    auto other = std::make_unique<CableEnd>(traits, chance, watched[1]);
    CableEnd::join(*one, *other);
    networks[0].at(lane) = std::move(one);
    networks[1].at(lane) = std::move(other);
  }
  return networks;
}

void converse(Chance& chance, Tally& tally, bool is_traced) {
  const Setting setting{chance};
  std::array<Process::Network, 2> cable;
  if (setting.has_network) cable = lay_cables(setting.cable, chance);
  fabric::Registry registry{fabric::Home{}};
  const unsigned first = chance.below(2);
  Process one{process_id(first), registry, std::move(cable[0]), setting.is_contended};
  Process other{process_id(1 - first), registry, std::move(cable[1]), setting.is_contended};

  std::list<Conversation> conversations;
  while (conversations.size() < setting.connections)
    conversations.emplace_back(chance, setting,
                               std::array{&one, setting.is_loopback ? &one : &other});
  if (is_traced)
    for (const Conversation& conversation : conversations) conversation.print();
  const auto part = [&](Conversation& conversation, unsigned end) {
    return explorer::Part{"program", [&conversation, end] { conversation.take_part(end); }};
  };
  Conversation& front = conversations.front();
  Conversation& back = conversations.back();
  if (&front == &back)
    explorer::together({part(front, 0), part(front, 1)});
  else
    explorer::together({part(front, 0), part(front, 1), part(back, 0), part(back, 1)});
  for (const Conversation& conversation : conversations) conversation.count(tally);
}

}  // namespace

// The digest is the time at which the run has ended.
std::uint64_t play(std::uint64_t seed, Tally& tally, bool is_traced) {
  Time end;
  const auto scenario = [&] {
    Chance chance{seed};
    explorer::Run& run = *explorer::Run::current();
    run.clock_step = chance.one_of<Duration>({200ns, 1us, 4us});
    run.cores = chance.one_of({1U, 8U});
    explorer::unguarded([&] { converse(chance, tally, is_traced); });
    end = run.now;
  };
  if (const auto failure = explorer::Run::perform_at_random(scenario, seed).failure)
    fail(seed, fmt::format("{}: {}", name_of(failure->kind), failure->detail));
  return end.time_since_epoch().count();
}

}  // namespace verbena::simulation

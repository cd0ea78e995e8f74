#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>

#include "base/counters.hpp"
#include "base/registration.hpp"
#include "cm/connection.hpp"
#include "cm/lookup.hpp"

namespace verbena::cm {

// Supplies what the Agent needs from the rest of the engine: communication IDs, and a way to send.
class Host {
 public:
  virtual ~Host() = default;
  // Returns the next communication ID. IDs may repeat, but their cycle must be longer than
  // `Agent::max_exchanges`, so that the Agent can always find an unused one.
  virtual CommId next_id() = 0;
  virtual std::unique_ptr<MadSender> sender_for(const wire::Route& route) = 0;

  // The Agent counts what it receives, and the senders what they send.
  CmCounters counters;
};

// Receives the connection and SIDR requests for one service ID.
class Listener {
 public:
  virtual ~Listener() = default;
  // Whether the listener accepts requests that are sent to this IP address.
  virtual bool covers(const wire::Gid& address) const = 0;
  // Whether the backlog is full. New requests then get no answer, so their senders retransmit them.
  virtual bool is_backlogged() const = 0;
  virtual wire::Service transport() const = 0;
  // Returns the client for the new exchange. It must not call back into the CM from here.
  virtual Client& on_request(Exchange& exchange, const Mad& request) = 0;
};

// One process's connection manager. It dispatches each incoming message to its Exchange, and itself
// answers messages that belong to none. It has no lock, thread or clock.
class Agent {
 public:
  static constexpr std::size_t max_exchanges = 1 << 17;

  explicit Agent(Host& host) : host_{host} {}

  Registration listen(wire::ServiceId service, Listener& listener);
  // The Connection or Lookup that these return stays valid until its client calls `abandon` on it.
  Connection& connect(Client& client, const wire::Req& req, Time now);
  Lookup& look_up(Client& client, const wire::SidrReq& req, const wire::Route& route, Time now);

  // Runs `step`, which operates on `exchange`, and then reschedules the exchange's timer, or frees
  // the exchange if it has finished. A client must make every call that changes an exchange through
  // this function.
  template <class Step>
  void act(Exchange& exchange, Step step) {
    const Time before = exchange.deadline();
    try {
      step();
    } catch (...) {
      update_timers(exchange, before);
      throw;
    }
    update_timers(exchange, before);
  }

  void receive(const Mad& mad, const Origin& origin, Time now);
  void on_icmp_error(const Mad& mad, IcmpError icmp_error, Time now);
  void on_ring_closed(RingId ring, Time now);
  void run_timers(Time now);
  // Tells every peer that its exchange is closing. This is for a process that is about to exit,
  // whose other threads may still be using exchanges.
  void notify_peer_of_close(Time now);

  Time next_deadline() const { return timers_.empty() ? never : timers_.begin()->first; }
  std::size_t size() const { return exchanges_.size(); }

 private:
  // A peer's address, and its ID or QP number.
  using PeerName = std::pair<wire::Gid, std::uint32_t>;

  template <class Kind, class... Args>
  Kind& open(const wire::Route& route, const Args&... args);
  template <class Visit>
  void for_each(Visit visit);
  Exchange* find(CommId id) const;
  Exchange* find(const std::map<PeerName, CommId>& index, const PeerName& name) const;
  Listener* listener_for(const Mad& request, const Origin& origin) const;
  void on_request(const Mad& request, const Origin& origin, Time now);
  bool ends_stale_connection(const Mad& request, const Origin& origin, Time now);
  void refuse(const Mad& mad, const Origin& origin, wire::RejectReason reason);
  void update_timers(Exchange& exchange, Time deadline_before) noexcept;

  Host& host_;
  std::multimap<wire::ServiceId, Listener*> listeners_;
  std::map<CommId, std::unique_ptr<Exchange>> exchanges_;
  // These index the passive ends by the communication ID and QP number in the peer's request.
  std::map<PeerName, CommId> by_peer_id_;
  std::map<PeerName, CommId> by_peer_qp_;
  // Every exchange has an entry even while its timer is stopped, so that setting a timer never
  // allocates memory and cannot fail.
  std::set<std::pair<Time, CommId>> timers_;
};

}  // namespace verbena::cm

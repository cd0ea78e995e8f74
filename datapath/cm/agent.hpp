#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>

#include "base/registration.hpp"
#include "cm/connection.hpp"
#include "cm/lookup.hpp"

namespace verbena::cm {

// The world, as the agent sees it.
class Host {
 public:
  virtual ~Host() = default;
  // From a cycle that is longer than `Agent::max_exchanges`.
  virtual CommId next_id() = 0;
  virtual std::unique_ptr<MadSender> sender_for(const wire::Route& route) = 0;
};

class Listener {
 public:
  virtual ~Listener() = default;
  // Whether it takes requests for this IP address.
  virtual bool covers(const wire::Gid& address) const = 0;
  // While it is, requests get no answer, and so are repeated.
  virtual bool is_backlogged() const = 0;
  virtual wire::Service transport() const = 0;
  // Returns the client for the new exchange. It must not call back into the CM from here.
  virtual Client& on_request(Exchange& exchange, const Mad& request) = 0;
};

// One process's connection manager. It finds the exchange that each message is for, and answers
// those that have none. It has no lock, thread or clock.
class Agent {
 public:
  static constexpr std::size_t max_exchanges = 1 << 17;

  explicit Agent(Host& host) : host_{host} {}

  Registration listen(wire::ServiceId service, Listener& listener);
  // Each stays valid until the client has abandoned it.
  Connection& connect(Client& client, const wire::Req& req, Time now);
  Lookup& look_up(Client& client, const wire::SidrReq& req, const wire::Route& route, Time now);

  // A client's steps go through here, as they may move the timer, or end the exchange.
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
  void on_carrier_lost(RingId ring, Time now);
  void run_timers(Time now);
  // For a process that is about to end, though its other threads may still hold exchanges.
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
  // The passive ends, by what their requests said.
  std::map<PeerName, CommId> by_peer_id_;
  std::map<PeerName, CommId> by_peer_qp_;
  // Every exchange has an entry, so that setting its timer cannot fail.
  std::set<std::pair<Time, CommId>> timers_;
};

}  // namespace verbena::cm

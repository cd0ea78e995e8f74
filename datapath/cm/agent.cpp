#include "cm/agent.hpp"

#include "base/error.hpp"

namespace verbena::cm {
namespace {

template <class Number>
std::pair<wire::Gid, std::uint32_t> name_of(const wire::Gid& peer, Number number) {
  return {peer, static_cast<std::uint32_t>(number)};
}

// Returns the route for replies to a message. A REQ supplies its connection's traffic class and
// flow label, but the addresses always come from the packet, since only they show who sent it.
wire::Route way_back(const Mad& mad, const Origin& origin) {
  const auto* req = std::get_if<wire::Req>(&mad.body);
  wire::Route route = req ? req->path : origin.route;
  route.source = origin.route.destination;
  route.destination = origin.route.source;
  route.hop_limit = wire::Route::default_hop_limit;
  return route;
}

}  // namespace

Registration Agent::listen(wire::ServiceId service, Listener& listener) {
  const auto entry = listeners_.emplace(service, &listener);
  return Registration{[this, entry] { listeners_.erase(entry); }};
}

template <class Kind, class... Args>
Kind& Agent::open(const wire::Route& route, const Args&... args) {
  require(exchanges_.size() < max_exchanges, "too many connections", ENOMEM);
  CommId id = host_.next_id();
  while (exchanges_.contains(id)) id = host_.next_id();
  auto made =
      std::make_unique<Kind>(Exchange::Parties{id, route, host_.sender_for(route)}, args...);
  Kind& exchange = *made;
  decltype(timers_) timer{{exchange.deadline(), id}};
  exchanges_.emplace(id, std::move(made));
  timers_.merge(timer);
  return exchange;
}

Connection& Agent::connect(Client& client, const wire::Req& req, Time now) {
  auto& connection = open<Connection>(req.path, req, now);
  connection.attach(client);
  return connection;
}

Lookup& Agent::look_up(Client& client, const wire::SidrReq& req, const wire::Route& route,
                       Time now) {
  auto& lookup = open<Lookup>(route, req, now);
  lookup.attach(client);
  return lookup;
}

void Agent::receive(const Mad& mad, const Origin& origin, Time now) {
  // A request does not carry our communication ID, and neither does the REJ from a peer that timed
  // out before it learned that ID. Such messages are looked up by the peer's address and ID.
  Exchange* exchange = mad.recipient == CommId::none
                           ? find(by_peer_id_, name_of(origin.route.source, mad.sender))
                           : find(mad.recipient);
  const bool is_accepted = exchange && exchange->accepts(mad, origin);
  ++host_.counters.rx_msgs[mad.body.index()];
  if (is_accepted && exchange->has_received(mad)) ++host_.counters.rx_duplicates[mad.body.index()];
  if (is_accepted)
    act(*exchange, [&] { exchange->receive(mad, origin, now); });
  else if (mad.service() && !exchange)
    on_request(mad, origin, now);
  else
    refuse(mad, origin, wire::RejectReason::invalid_comm_id);
}

void Agent::on_request(const Mad& request, const Origin& origin, Time now) {
  const auto* req = std::get_if<wire::Req>(&request.body);
  Listener* listener = listener_for(request, origin);
  if (!listener) return refuse(request, origin, wire::RejectReason::invalid_service_id);
  if (listener->transport() != (req ? req->transport : wire::Service::ud))
    return refuse(request, origin, wire::RejectReason::invalid_transport_type);
  if (ends_stale_connection(request, origin, now))
    return refuse(request, origin, wire::RejectReason::stale_connection);
  if (listener->is_backlogged() || request.sender == CommId::none) return;

  const wire::Route route = way_back(request, origin);
  Exchange& exchange =
      req ? static_cast<Exchange&>(open<Connection>(route, request)) : open<Lookup>(route, request);
  act(exchange, [&] {
    exchange.receive(request, origin, now);
    by_peer_id_[name_of(route.destination, request.sender)] = exchange.id();
    if (req) by_peer_qp_[name_of(route.destination, req->qp.qpn)] = exchange.id();
    exchange.attach(listener->on_request(exchange, request));
  });
}

// A request from the network must have been sent to the IP address that its private data names.
// Otherwise any host could reach a listener that is bound to loopback.
Listener* Agent::listener_for(const Mad& request, const Origin& origin) const {
  const std::optional<wire::IpHeader>& ip = request.ip();
  if (!ip || (origin.ring == RingId::network && ip->destination != origin.route.destination))
    return nullptr;
  const auto [first, last] = listeners_.equal_range(*request.service());
  for (auto entry = first; entry != last; ++entry)
    if (entry->second->covers(ip->destination)) return entry->second;
  return nullptr;
}

// Detects a stale connection and disconnects it. A new REQ from a remote QP that is already
// connected to us shows that the peer has lost the old connection's state. Peers on this host need
// no such check, because their ring closes when they die.
bool Agent::ends_stale_connection(const Mad& request, const Origin& origin, Time now) {
  const auto* req = std::get_if<wire::Req>(&request.body);
  if (!req || origin.ring != RingId::network) return false;
  auto* old =
      static_cast<Connection*>(find(by_peer_qp_, name_of(origin.route.source, req->qp.qpn)));
  if (!old || old->state() != Connection::State::established) return false;
  act(*old, [&] { old->disconnect(now); });
  return true;
}

// Answers a message that no exchange or listener accepts. Only messages that the sender would
// retransmit (REQ, REP, DREQ and SIDR_REQ) get an answer, so two agents cannot keep answering each
// other for ever.
void Agent::refuse(const Mad& mad, const Origin& origin, wire::RejectReason reason) {
  const auto answer = [&](const Mad::Body& body) {
    host_.sender_for(way_back(mad, origin))
        ->send({mad.transaction, mad.recipient, mad.sender, body});
  };
  if (std::holds_alternative<wire::Req>(mad.body)) answer(wire::Rej{wire::Subject::req, reason});
  if (std::holds_alternative<wire::Rep>(mad.body)) answer(wire::Rej{wire::Subject::rep, reason});
  if (std::holds_alternative<wire::Dreq>(mad.body)) answer(wire::Drep{});
  if (const auto* req = std::get_if<wire::SidrReq>(&mad.body))
    answer(wire::SidrRep{.status = wire::SidrStatus::unsupported, .service = req->service});
}

void Agent::on_icmp_error(const Mad& mad, IcmpError icmp_error, Time now) {
  if (Exchange* exchange = find(mad.sender))
    act(*exchange, [&] { exchange->on_icmp_error(mad, icmp_error, now); });
}

template <class Visit>
void Agent::for_each(Visit visit) {
  for (auto next = exchanges_.begin(); next != exchanges_.end();) {
    Exchange& exchange = *next++->second;
    act(exchange, [&] { visit(exchange); });
  }
}

void Agent::on_ring_closed(RingId ring, Time now) {
  for_each([&](Exchange& exchange) {
    if (exchange.depends_on(ring)) exchange.on_peer_gone(now);
  });
}

void Agent::notify_peer_of_close(Time now) {
  for_each([&](Exchange& exchange) { exchange.notify_peer_of_close(now); });
}

void Agent::run_timers(Time now) {
  while (next_deadline() <= now) {
    Exchange& exchange = *find(timers_.begin()->second);
    act(exchange, [&] { exchange.on_timer(now); });
  }
}

Exchange* Agent::find(CommId id) const {
  const auto found = exchanges_.find(id);
  return found != exchanges_.end() ? found->second.get() : nullptr;
}

Exchange* Agent::find(const std::map<PeerName, CommId>& index, const PeerName& name) const {
  const auto found = index.find(name);
  return found != index.end() ? find(found->second) : nullptr;
}

void Agent::update_timers(Exchange& exchange, Time deadline_before) noexcept {
  const CommId id = exchange.id();
  auto timer = timers_.extract({deadline_before, id});
  if (!exchange.is_finished()) {
    timer.value().first = exchange.deadline();
    timers_.insert(std::move(timer));
    return;
  }

  const auto unlist = [&](std::map<PeerName, CommId>& index, auto number) {
    const auto entry = index.find(name_of(exchange.route().destination, number));
    if (entry != index.end() && entry->second == id) index.erase(entry);
  };
  unlist(by_peer_id_, exchange.peer_id());
  if (const auto* connection = dynamic_cast<Connection*>(&exchange))
    unlist(by_peer_qp_, connection->request().qp.qpn);
  exchanges_.erase(id);
}

}  // namespace verbena::cm

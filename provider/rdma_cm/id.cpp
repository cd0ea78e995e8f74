#include "rdma_cm/id.hpp"

#include <atomic>
#include <bit>
#include <cstring>

#include "fabric/outsiders.hpp"
#include "os/random.hpp"
#include "port/addressing.hpp"
#include "process/boundary.hpp"
#include "rdma_cm/real_devices.hpp"
#include "sysfs/device.hpp"

namespace verbena::provider::rdma_cm {
namespace {

constexpr std::uint32_t max_backlog = 1024;

// Handles are unique within the process, because an ID keeps its handle when it migrates to another
// channel.
std::uint32_t next_handle() {
  static std::atomic<std::uint32_t> last{0};
  return ++last;
}

template <class T>
T option_value(Bytes bytes) {
  T value{};
  require(bytes.size() == sizeof value, "the option's value has another size");
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace

Id::Id(Engine& engine, EventQueue& events, wire::PortSpace space, wire::Service transport,
       std::uint64_t uid)
    : engine_{engine},
      events_{&events},
      handle_{next_handle()},
      space_{space},
      transport_{transport},
      starting_psn_{os::random<std::uint32_t>()},
      uid_{uid},
      listed_{engine.cm().add(*this)} {}

Id::~Id() {
  or_errno([&] {
    // A listener's new ID has no events until it is accepted. If it was never delivered to the
    // program, its event queue may already have been destroyed.
    if (uid_ != 0) events_->withdraw([&](const Event& event) { return event.id == this; });
    if (exchange_) act<cm::Exchange>([](auto& exchange, Time now) { exchange.abandon(now); });
  });
}

template <class Kind, class Step>
void Id::act(Step step) {
  auto* exchange = dynamic_cast<Kind*>(exchange_);
  require(exchange != nullptr, "the ID has no such peer");
  engine_.cm().agent().act(*exchange, [&] { step(*exchange, os::now()); });
}

// As in Linux, binding to a loopback address does not bind the ID to a device. If it did, libfabric
// would take loopback for the host's address.
bool Id::has_device() const {
  return state_ >= State::has_address ||
         !(local_.address.is_wildcard() || local_.address.is_loopback());
}

CmId::Summary Id::summary() const {
  using Shown = CmId::State;
  constexpr std::array states{Shown::idle,          Shown::addr_bound,     Shown::listen,
                              Shown::addr_resolved, Shown::route_resolved, Shown::connect};
  const Name remote = remote_.value_or(Name{wire::Gid::wildcard(local_.address.is_ipv4())});
  Summary summary{.handle = handle_,
                  .state = states.at(static_cast<std::size_t>(state_)),
                  .has_device = has_device(),
                  .space = space_,
                  .transport = transport_,
                  .source = {local_.address, local_.port_number},
                  .destination = {remote.address, remote.port_number}};
  if (const auto* connection = dynamic_cast<const cm::Connection*>(exchange_)) {
    if (connection->our_qp()) summary.qpn = connection->our_qp()->qpn;
    if (connection->state() > cm::Connection::State::established) summary.state = Shown::disconnect;
  }
  return summary;
}

void Id::on_device_failure() {
  if (uid_ != 0 && has_device()) events_->push({*this, EventType::device_removal});
}

void Id::set_option(int name, Bytes value) {
  if (name == RDMA_OPTION_ID_TOS) {
    traffic_class_ = option_value<std::uint8_t>(value);
  } else if (name == RDMA_OPTION_ID_ACK_TIMEOUT) {
    require(is_reliable(transport_), "only a reliable QP has an ACK timeout");
    ack_timeout_ = option_value<wire::TimeCode>(value);
  } else if (name == RDMA_OPTION_ID_REUSEADDR) {
    const bool wanted = option_value<int>(value) != 0;
    require(state_ == State::idle || (wanted && state_ != State::listening), "it is bound already");
    reuses_address_ = wanted;
  } else {
    require(name == RDMA_OPTION_ID_AFONLY, "no such option", ENOSYS);
    require(state_ <= State::bound, "it is in use already");
    is_one_family_ = option_value<int>(value) != 0;
  }
}

void Id::bind(Name name) {
  require(state_ == State::idle, "it is bound already");
  explain_if_real_device_has(name.address);
  check_bindable(*port(), name.address);
  binding_.emplace(engine_.cm().ports(),
                   fabric::PortTable::Request{space_, name.address, name.port_number,
                                              !is_one_family_, reuses_address_});
  local_ = {name.address, binding_->port(), name.flow_label};
  route_.source = name.address.is_wildcard() ? wire::Gid{} : gid_for(*port(), name.address);
  state_ = State::bound;
}

void Id::listen(std::uint32_t backlog) {
  if (state_ == State::idle) bind({wire::Gid::wildcard(true)});
  require(state_ == State::bound, "it is in use already");
  if (is_one_family_) binding_->keep_to_one_family();
  if (local_.address.is_wildcard()) explain_if_real_device_is_unheard();
  listening_ = engine_.cm().listen(*binding_, *this);
  backlog_ = backlog == 0 ? max_backlog : std::min(backlog, max_backlog);
  state_ = State::listening;
}

// The address is resolved immediately, but the result is still reported as an event.
void Id::resolve_address(const std::optional<Name>& source, Name destination) {
  const bool ipv4 = destination.address.is_ipv4();
  if (state_ == State::idle) bind(source.value_or(Name{wire::Gid::wildcard(ipv4)}));
  require(state_ == State::bound, "it is in use already");
  require(local_.address.is_ipv4() == ipv4, "the addresses are of two families");
  if (local_.address.is_wildcard()) explain_if_real_device_reaches(destination.address);
  const int error = or_errno([&] {
    const ResolvedAddress resolved =
        verbena::resolve_address(*port(), engine_.network(), local_.address, destination.address);
    local_.address = resolved.source;
    remote_ = {resolved.destination, destination.port_number};
    route_ = resolved.route;
    state_ = State::has_address;
  });
  events_->push({*this, error == 0 ? EventType::addr_resolved : EventType::addr_error, -error});
}

void Id::resolve_route() {
  require(state_ == State::has_address, "the address is not resolved");
  route_.traffic_class = traffic_class_.value_or(0);
  if (!port()->is_infiniband()) route_.flow_label = flow_label_of(local_, *remote_);
  state_ = State::has_route;
  events_->push({*this, EventType::route_resolved});
}

void Id::resolve_ib_service() const {
  require(state_ == State::bound && has_device(), "the ID is not bound to a device");
  throw Refusal{EOPNOTSUPP, "there is no subnet administrator to ask for a service"};
}

rdma_ucm_query_route_resp Id::query_route() const {
  const auto now = port();
  const auto* connection = dynamic_cast<const cm::Connection*>(exchange_);
  rdma_ucm_query_route_resp response{.ibdev_index = ~0U};
  if (state_ != State::idle) response.src_addr = local_.to_sockaddr(*now);
  if (remote_) response.dst_addr = remote_->to_sockaddr(*now);
  if (!has_device()) return response;
  response.node_guid = std::bit_cast<std::uint64_t>(now->guid());
  response.ibdev_index = sysfs::Device{}.number();
  response.port_num = only_port;
  response.num_paths = state_ >= State::has_route ? 1 : 0;
  response.ib_route[0] =
      path_record(route_, connection ? connection->request().mtu : engine_.active_mtu(*now), *now);
  return response;
}

ib_uverbs_qp_attr Id::qp_attributes(ibv_qp_state state) const {
  require(has_device(), "the ID has no device yet");
  if (const auto* connection = dynamic_cast<const cm::Connection*>(exchange_)) {
    ib_uverbs_qp_attr attr = rdma_cm::qp_attributes(*connection, starting_psn_, state, *port());
    if (ack_timeout_) attr.timeout = static_cast<std::uint8_t>(*ack_timeout_);
    return attr;
  }
  const unsigned mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                        (is_datagram() ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  return {.qp_attr_mask = mask, .qp_state = state, .qkey = udp_qkey, .port_num = only_port};
}

void Id::connect(const rdma_ucm_conn_param& parameters) {
  require(state_ == State::has_route && parameters.valid, "the route is not resolved");
  require(route_.destination.is_unicast(), "a group takes no connections");
  const wire::ServiceId service = service_id(space_, remote_->port_number);
  const wire::IpHeader ip{local_.port_number, local_.address, remote_->address};
  cm::Agent& agent = engine_.cm().agent();
  if (is_datagram()) {
    wire::SidrReq req{service, ip};
    fill(req.private_data, parameters.private_data, parameters.private_data_len);
    exchange_ = &agent.look_up(*this, req, route_, os::now());
  } else {
    wire::Req req{.service = service,
                  .transport = transport_,
                  .qp = offer_of(parameters, starting_psn_, *port()),
                  .retry_count = std::min(parameters.retry_count, most_retries),
                  .ack_timeout = ack_timeout_.value_or(default_ack_timeout),
                  .mtu = engine_.active_mtu(*port()),
                  .path = route_,
                  .remote_response_timeout = cm::response_timeout,
                  .local_response_timeout = cm::response_timeout,
                  .max_retries = cm::max_retries,
                  .ip = ip};
    fill(req.private_data, parameters.private_data, parameters.private_data_len);
    exchange_ = &agent.connect(*this, req, os::now());
  }
  state_ = State::has_peer;
}

void Id::accept(const rdma_ucm_conn_param& parameters, std::uint64_t uid) {
  if (!parameters.valid)
    return act<cm::Connection>([](auto& connection, Time) { connection.establish(); });
  if (is_datagram()) {
    wire::SidrRep rep{.qpn = wire::Qpn{parameters.qp_num & wire::max_qpn},
                      .qkey = wire::Qkey{udp_qkey}};
    fill(rep.private_data, parameters.private_data, parameters.private_data_len);
    act<cm::Lookup>([&](auto& lookup, Time now) { lookup.reply(rep, now); });
  } else {
    wire::Rep rep{offer_of(parameters, starting_psn_, *port()), wire::TimeCode{local_ca_ack_delay}};
    rep.is_xrc = transport_ == wire::Service::xrc;
    rep.qp.has_srq = rep.qp.has_srq || rep.is_xrc;
    fill(rep.private_data, parameters.private_data, parameters.private_data_len);
    act<cm::Connection>([&](auto& connection, Time now) { connection.accept(rep, now); });
  }
  uid_ = uid;
}

void Id::reject(const rdma_ucm_reject& command) {
  using wire::RejectReason;
  const auto reason = command.reason == 0 ? RejectReason::consumer : RejectReason{command.reason};
  require(reason == RejectReason::consumer || reason == RejectReason::vendor_option_not_supported,
          "a program cannot give that reason");
  if (is_datagram()) {
    wire::SidrRep rep{wire::SidrStatus::rejected};
    fill(rep.private_data, command.private_data, command.private_data_len);
    act<cm::Lookup>([&](auto& lookup, Time now) { lookup.reply(rep, now); });
  } else {
    wire::Rej rej{.reason = reason};
    fill(rej.private_data, command.private_data, command.private_data_len);
    act<cm::Connection>([&](auto& connection, Time now) { connection.reject(rej, now); });
  }
}

void Id::notify(std::uint32_t event) {
  require(event == IBV_EVENT_COMM_EST, "the CM has no use for that event");
  act<cm::Connection>([](auto& connection, Time) { connection.on_first_packet(); });
}

void Id::disconnect() {
  require(exchange_ != nullptr, "the ID has no peer");
  if (!is_datagram())
    act<cm::Connection>([](auto& connection, Time now) { connection.disconnect(now); });
}

void Id::write_event(const WriteCmEvent& command) {
  require(command.event == EventType::user || command.event == EventType::internal,
          "a program cannot write that event");
  require(uid_ != 0, "the ID has not been accepted");
  Event event{*this, command.event, command.status};
  std::memcpy(&event.response.param, &command.argument, sizeof command.argument);
  events_->push(std::move(event));
}

// RoCE has no subnet manager to ask, so the join succeeds immediately. A QP becomes a member of the
// group when librdmacm attaches it.
std::uint32_t Id::join(const wire::Gid& group, std::uint64_t uid) {
  require(has_device() && is_datagram() && state_ != State::listening && state_ != State::has_peer,
          "only a UD ID with an address can join");
  require(group.is_multicast(), "that is no multicast address");
  const wire::Route route{.source = route_.source,
                          .destination = group,
                          .traffic_class = traffic_class_.value_or(0),
                          .hop_limit = wire::Route::default_hop_limit};
  Event event{*this, EventType::multicast_join};
  event.group = event.response.id = next_handle();
  event.response.uid = uid;
  event.response.param.ud = {wire::max_qpn, udp_qkey, address_vector(route, *port())};
  const std::uint32_t handle = group_events_.emplace(event.group, 0).first->first;
  events_->push(std::move(event));
  return handle;
}

std::uint32_t Id::leave(std::uint32_t group) {
  events_->withdraw([&](const Event& event) { return event.group == group; });
  return group_events_.extract(group).mapped();
}

void Id::on_delivery(const Event& event) {
  ++events_delivered_;
  if (event.group != 0) ++group_events_[event.group];
  if (!event.request) return;
  --requests_waiting_;
  event.request->events_ = events_;
}

void Id::move_to(EventQueue& events) {
  for (Event& event : events_->withdraw([&](const Event& one) { return one.id == this; }))
    events.push(std::move(event));
  events_ = &events;
}

cm::Client& Id::on_request(cm::Exchange& exchange, const wire::Mad& request) {
  Event event{*this, EventType::connect_request};
  Id& born = *(event.request = std::make_unique<Id>(engine_, *events_, space_, transport_, 0));
  born.state_ = State::has_peer;
  born.local_ = {request.ip()->destination, local_.port_number};
  born.remote_ = {request.ip()->source, request.ip()->source_port};
  born.route_ = exchange.route();
  born.ack_timeout_ = ack_timeout_;

  event.response.id = born.handle_;
  if (const auto* req = std::get_if<wire::Req>(&request.body)) {
    event.response.param.conn = parameters_of(req->qp, req->private_data);
    event.response.param.conn.retry_count = req->retry_count;
  } else {
    event.response.param.ud = {};
    copy_private_data(event.response.param.ud, std::get<wire::SidrReq>(request.body).private_data);
  }
  events_->push(std::move(event));
  ++requests_waiting_;
  born.exchange_ = &exchange;
  return born;
}

// A listener's new ID gets no events until it is accepted. If its peer has gone by then, the accept
// fails instead.
void Id::on_event(const cm::Event& event) {
  using Kind = cm::Event::Kind;
  if (uid_ == 0) return;
  if (event.message) explain_if_nobody_listens(*event.message);
  switch (event.kind) {
    case Kind::replied:
    case Kind::rejected: return events_->push(translate(*event.message));
    case Kind::established: return events_->push({*this, EventType::established});
    case Kind::unreachable: return events_->push({*this, EventType::unreachable, -event.error});
    case Kind::disconnected: return events_->push({*this, EventType::disconnected, -event.error});
    case Kind::time_wait_over: return events_->push({*this, EventType::timewait_exit});
  }
}

void Id::explain_if_nobody_listens(const wire::Mad::Body& message) const {
  const auto* rej = std::get_if<wire::Rej>(&message);
  const auto* rep = std::get_if<wire::SidrRep>(&message);
  const bool is_missing = (rej && rej->reason == wire::RejectReason::invalid_service_id) ||
                          (rep && rep->status == wire::SidrStatus::unsupported);
  if (is_missing && port()->is_local(route_.destination))
    explain_missing_listener(engine_.registry(), remote_->port_number);
}

Event Id::translate(const wire::Mad::Body& message) {
  if (const auto* rep = std::get_if<wire::Rep>(&message)) {
    Event event{*this, EventType::connect_response};
    event.response.param.conn = parameters_of(rep->qp, rep->private_data);
    return event;
  }
  if (const auto* rej = std::get_if<wire::Rej>(&message)) {
    Event event{*this, EventType::rejected, static_cast<int>(rej->reason)};
    copy_private_data(event.response.param.conn, rej->private_data);
    return event;
  }
  const auto& rep = std::get<wire::SidrRep>(message);
  const bool is_found = rep.status == wire::SidrStatus::success;
  Event event{*this, is_found ? EventType::established : EventType::unreachable,
              static_cast<int>(rep.status)};
  event.response.param.ud = {static_cast<std::uint32_t>(rep.qpn),
                             static_cast<std::uint32_t>(rep.qkey), address_vector(route_, *port())};
  copy_private_data(event.response.param.ud, rep.private_data);
  return event;
}

}  // namespace verbena::provider::rdma_cm

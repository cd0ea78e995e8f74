// The actions of the simulated program at one end of a connection. Its checks are in judgement.cpp.

#include "simulation/end.hpp"

#include <bit>

namespace verbena::simulation {
namespace {

constexpr unsigned all_rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                                newer::access_flush;
constexpr std::uint32_t queue_size = 64;

}  // namespace

Terms::Terms(Chance& chance, std::uint16_t port)
    : service{service_id(wire::PortSpace::tcp, port)},
      mtu{chance.one_of({IBV_MTU_256, IBV_MTU_256, IBV_MTU_1024, IBV_MTU_4096})},
      reads{chance.one_of<std::uint8_t>({1, 2, 16})},
      timeout{chance.one_of<std::uint8_t>({8, 15, 16})},
      retry_count{chance.one_of<std::uint8_t>({0, 2, 7, 7, 7, 7})},
      rnr_retry_count{chance.one_of<std::uint8_t>({0, 3, 7, 7, 7, 7})} {}

End::End(Host& host, Network& network, Chance& chance, const Terms& terms, bool is_active)
    : host_{host},
      network_{network},
      chance_{chance},
      terms_{terms},
      is_active_{is_active},
      initial_{noise(chance)},
      pd_{Pd::create(host.objects.pds).handle()},
      receive_lag_{chance.one_of<Duration>({0us, 0us, 100us, 2ms})} {
  Objects& objects = host.objects;
  // Each MR's IOVA is its offset in `memory_`, so that no packet depends on a heap address.
  for (const Area area : {source, exposed, results, receives}) {
    const Range memory{reinterpret_cast<std::uintptr_t>(&memory_[start_of(area)]), area_size};
    const Ref<Mr> mr = create_with_key(objects.mrs, objects.keys, depend_on(objects.pds, pd_),
                                       Mr::Attributes{memory, start_of(area), all_rights});
    mrs_.at(area) = mr.handle();
    keys_.at(area) = static_cast<std::uint32_t>(mr->key());
  }
  cq_ = create(objects.cqs, Cq::Attributes{2 * queue_size}, objects.limits, 0U);
  qp_ = create(objects.qps, Qp::Number{host.next_qpn()},
               Qp::Attributes{.pd = depend_on(objects.pds, pd_),
                              .send_cq = depend_on(objects.cqs, cq_.handle()),
                              .recv_cq = depend_on(objects.cqs, cq_.handle()),
                              .cap = {queue_size, queue_size, 2, 2, 64}},
               objects.limits);
  move_to(IBV_QPS_INIT);

  const wire::Psn psn{chance.percent(30) ? wire::Psn::mask - chance.below(100)
                                         : chance.below(1 << 24)};
  offer_ = {.qpn = qp_->number(), .starting_psn = psn};
  if (is_active)
    connect_at_ = Time{} + chance.up_to(200us);
  else
    listening_ = host.agent.listen(terms.service, *this);
  if (chance.percent(15)) mishap_at_ = Time{} + chance.up_to(network.storm_length() / 2);
  if (chance.percent(5)) last_receive_ = 1 + chance.below(10);
}

void End::meet(End& peer) {
  peer_ = &peer;
  plan_ = plan(chance_, initial_, peer.initial_, network_.storm_length(), network_.calm_at());
  for (std::size_t index = 0; index < plan_.size(); ++index)
    if (plan_[index].uses_a_receive()) peer.awaited_.push_back(index);
}

void End::run(Time now) {
  poll(now);
  if (host_.is_dead) {  // No peer sees this cleanup. It is only for the final check of the pools.
    mishap_at_ = answer_at_ = never;
    events_.clear();
    if (qp_) destroy_qp();
    return abandon(now);
  }
  if (now >= mishap_at_) cause_mishap(now);
  if (now >= connect_at_) connect(now);
  if (now >= answer_at_) answer(now);
  for (const cm::Event::Kind event : std::exchange(events_, {})) react(event, now);

  for (; qp_ && receives_posted_ < awaited_.size() && now >= next_receive_at_; post_receive())
    next_receive_at_ = now + chance_.up_to(receive_lag_);
  while (qp_ && was_established_ && posted_ < plan_.size() && now >= plan_[posted_].at)
    post(plan_[posted_]);
  poll(now);
}

Time End::next_turn() const {
  const bool will_receive = qp_ && receives_posted_ < awaited_.size();
  const bool will_post = qp_ && was_established_ && posted_ < plan_.size();
  const bool is_done = events_.empty() && !(host_.is_dead && qp_);
  return std::min({is_done ? never : Time{}, mishap_at_, connect_at_, answer_at_,
                   will_receive ? next_receive_at_ : never, will_post ? plan_[posted_].at : never});
}

template <class Step>
void End::act(Step step) {
  host_.agent.act(*exchange_, [&] { step(*exchange_); });
}

// The CM's timeouts are short, so that it retransmits while the network still injects faults.
void End::connect(Time now) {
  connect_at_ = never;
  const wire::Route route = host_.route_to(peer_->host_);
  exchange_ = &host_.agent.connect(*this,
                                   {.service = terms_.service,
                                    .qp = offer_,
                                    .path = route,
                                    .remote_response_timeout = wire::TimeCode{8},
                                    .local_response_timeout = wire::TimeCode{8},
                                    .max_retries = cm::max_retries,
                                    .ip = wire::IpHeader{1, route.source, route.destination}},
                                   now);
}

cm::Client& End::on_request(cm::Exchange& exchange, const wire::Mad& /*request*/) {
  exchange_ = &dynamic_cast<cm::Connection&>(exchange);
  answer_at_ = host_.scheduler.context().now + chance_.one_of<Duration>({0ms, 0ms, 3ms});
  return *this;
}

void End::on_event(const cm::Event& event) { events_.push_back(event.kind); }

// Takes the last step of the handshake (REP or RTU), unless the peer has given up meanwhile.
void End::answer(Time now) {
  using enum cm::Connection::State;
  answer_at_ = never;
  if (has_abandoned_ || exchange_->state() != (is_active_ ? rep_received : req_received)) return;
  if (!is_in(IBV_QPS_INIT)) return act([&](auto& one) { one.reject({}, now); });
  move_to(IBV_QPS_RTR);
  move_to(IBV_QPS_RTS);
  act([&](auto& one) { is_active_ ? one.establish() : one.accept({offer_}, now); });
  was_established_ = is_active_;
}

void End::react(cm::Event::Kind event, Time now) {
  using enum cm::Event::Kind;
  if (event == replied) return answer(now);
  if (event == established) was_established_ = true;
  if (event == established || event == time_wait_over) return;

  expect(network_.has_done_harm() || has_stopped_qp_ || peer_->has_stopped_qp_,
         "the CM has ended a connection for no reason");
  has_heard_of_the_end_ = true;
  hang_up(now);
}

void End::hang_up(Time now) {
  if (qp_) move_to(IBV_QPS_ERR);
  if (exchange_ && !has_abandoned_) act([&](auto& one) { one.disconnect(now); });
}

void End::move_to(ibv_qp_state state) {
  ibv_qp_attr attr = qp_->attr();
  attr.qp_state = state;
  Scheduler::Peer peer;
  if (state == IBV_QPS_RTR) {
    const wire::QpOffer theirs = exchange_->peer_qp().value();
    attr = {.qp_state = state,
            .path_mtu = terms_.mtu,
            .rq_psn = offer_.starting_psn.value(),
            .sq_psn = theirs.starting_psn.value(),
            .dest_qp_num = static_cast<std::uint32_t>(theirs.qpn),
            .qp_access_flags = all_rights,
            .ah_attr = {.grh = {std::bit_cast<ibv_gid>(peer_->host_.address)}},
            .max_rd_atomic = terms_.reads,
            .max_dest_rd_atomic = terms_.reads,
            .min_rnr_timer = chance_.one_of<std::uint8_t>({4, 12}),
            .timeout = terms_.timeout,
            .retry_cnt = terms_.retry_count,
            .rnr_retry = terms_.rnr_retry_count};
    peer = {network_.open_path(exchange_->route(), chance_.one_of({4U, 16U, 256U})),
            {0, {.source = exchange_->route().destination}}};
  }
  has_stopped_qp_ = state == IBV_QPS_ERR;
  host_.scheduler.modify(qp_, attr, std::move(peer));
}

void End::cause_mishap(Time now) {
  mishap_at_ = never;
  const std::uint32_t choice = chance_.below(static_cast<unsigned>(Mishap::destroy_qp_and_id) + 1);
  if (choice < area_count) return deregister(static_cast<Area>(choice));
  if (static_cast<Mishap>(choice) == Mishap::move_to_error) return move_to(IBV_QPS_ERR);
  destroy_qp();
  if (static_cast<Mishap>(choice) == Mishap::destroy_qp_and_id) abandon(now);
}

void End::deregister(Area area) {
  require(host_.objects.mrs.destroy(
      mrs_.at(area), [&](const Mr& mr) { host_.scheduler.context().keys.evict(mr); }));
  left_at_deregistration_.at(area) = part_of(memory_, start_of(area), area_size);
}

void End::destroy_qp() {
  has_stopped_qp_ = true;
  has_wrapped_psn_ =
      was_established_ && host_.scheduler.query(*qp_).rq_psn < offer_.starting_psn.value();
  require(host_.objects.qps.destroy(qp_.handle(), [&](const Qp& qp) {
    host_.scheduler.remove(qp);
    qp_ = {};
  }));
  left_at_destruction_ = memory_;
}

void End::abandon(Time now) {
  listening_.reset();
  connect_at_ = never;
  if (!std::exchange(has_abandoned_, true) && exchange_) act([&](auto& one) { one.abandon(now); });
}

void End::destroy_all(Time now) {
  abandon(now);
  if (qp_) destroy_qp();
  for (const Area area : {source, exposed, results, receives})
    if (!is_gone(area)) deregister(area);
  destroy(host_.objects.cqs, cq_);
  require(host_.objects.pds.destroy(pd_));
}

ibv_sge End::sge(std::uint32_t at, std::uint32_t length) const {
  return {at, length, keys_.at(at / area_stride)};
}

void End::post(const Operation& operation) {
  const std::uint32_t cut = operation.is_atomic() ? 0 : chance_.below(operation.length + 1);
  std::array list{sge(operation.local, cut), sge(operation.local + cut, operation.length - cut)};
  if (operation.flags & IBV_SEND_INLINE)
    for (ibv_sge& one : list) one.addr = reinterpret_cast<std::uintptr_t>(&memory_[one.addr]);

  ibv_send_wr request{.wr_id = posted_,
                      .sg_list = list.data(),
                      .num_sge = list.size(),
                      .opcode = operation.opcode,
                      .send_flags = operation.flags,
                      .imm_data = static_cast<std::uint32_t>(posted_)};
  const std::uint32_t rkey = peer_->keys_[exposed];
  if (operation.is_atomic())
    request.wr.atomic = {operation.remote, operation.compare_or_add, operation.swap, rkey};
  else
    request.wr.rdma = {operation.remote, rkey};
  if (operation.opcode == newer::wr_flush) {
    using wire::Feth;
    const Feth feth{chance_.one_of({Feth::global, Feth::persistent}),
                    chance_.one_of({Feth::Level::range, Feth::Level::region})};
    request.wr = flush_request(rkey, {operation.remote, operation.length}, feth).wr;
  }

  ibv_send_wr* refused = nullptr;
  expect(qp_->post(&request, refused, Posting::batch) == 0, "request {} is refused", posted_);
  ++posted_;
  host_.scheduler.on_post_send(*qp_);
}

// Each receive is one byte longer than its message. Its wr_id is negative, to distinguish it from a
// send request's.
void End::post_receive() {
  const Operation& operation = peer_->plan_[awaited_[receives_posted_]];
  const std::uint32_t cut = chance_.below(operation.length + 1);
  std::array list{sge(operation.remote, cut),
                  sge(operation.remote + cut, operation.length - cut + 1)};
  ibv_recv_wr request{~receives_posted_++, nullptr, list.data(), operation.is_send() ? 2 : 0};
  ibv_recv_wr* refused = nullptr;
  expect(qp_->post(&request, refused) == 0, "a receive is refused");
}

void End::poll(Time now) {
  for (ibv_wc completion{}; cq_ && !host_.is_dead && cq_->poll({&completion, 1}) == 1;) {
    if (completion.wr_id < plan_.size())
      judge_send(completion, now);
    else
      judge_receive(completion);
    if (last_receive_ == 0 || receives_filled_ != last_receive_) continue;
    host_.is_dead = has_killed_its_host_ = true;
    network_.unplug(host_at(host_.address));
  }
}

}  // namespace verbena::simulation

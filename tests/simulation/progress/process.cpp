#include "simulation/progress/process.hpp"

#include "explorer/scenario.hpp"

namespace verbena::simulation {
namespace {

std::vector<Lane::Wiring> wire_lanes(Process::Network network) {
  std::vector<Lane::Wiring> lanes;
  for (auto& link : network) lanes.emplace_back().links.network = std::move(link);
  return lanes;
}

}  // namespace

Process::Process(fabric::ProcessId id, fabric::Registry& registry, Network network,
                 bool is_contended)
    : platform{is_contended},
      peers{id, registry, 2, true},
      lanes{{objects, {registry, peers}, platform}, wire_lanes(std::move(network))},
      numbers{registry, lanes} {}

Endpoint::Endpoint(Process& process, unsigned lane)
    : process_{process},
      lane_{*process.lanes[lane]},
      pd_{Pd::create(process.objects.pds).handle()} {
  Objects& objects = process.objects;
  const Range memory{reinterpret_cast<std::uintptr_t>(&word_), sizeof word_};
  const Ref<Mr> mr =
      create_with_key(objects.mrs, objects.keys, depend_on(objects.pds, pd_),
                      Mr::Attributes{memory, 0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE});
  mr_ = mr.handle();
  key_ = static_cast<std::uint32_t>(mr->key());
  cq_ = create(objects.cqs, Cq::Attributes{2 * depth, {events_}}, objects.limits, lane);
  qp_ = create(objects.qps, process.numbers.allocate(lane),
               Qp::Attributes{.pd = depend_on(objects.pds, pd_),
                              .send_cq = depend_on(objects.cqs, cq_.handle()),
                              .recv_cq = depend_on(objects.cqs, cq_.handle()),
                              .cap = {depth, depth, 1, 1, sizeof word_},
                              .signal_all = true},
               objects.limits);
}

Endpoint::~Endpoint() {
  Objects& objects = process_.objects;
  std::ignore = objects.qps.destroy(qp_.handle(), [&](const Qp& qp) {
    lane_.update([&](Scheduler& scheduler, Links&) { scheduler.remove(qp); });
    qp_ = {};
  });
  std::ignore = objects.mrs.destroy(mr_, [&](const Mr& mr) {
    lane_.inspect([&](Scheduler& scheduler) { scheduler.context().keys.evict(mr); });
  });
  std::ignore = objects.cqs.destroy(cq_.handle(), [&](const Cq&) { cq_ = {}; });
  std::ignore = objects.pds.destroy(pd_);
}

// The QP has no ACK timeout, so no retransmission can hide a lost wake-up.
void Endpoint::connect(const Endpoint& peer) {
  peer_key_ = peer.key_;
  const wire::Qpn far = peer.qp_->number();
  ibv_qp_attr attr{.qp_state = IBV_QPS_INIT,
                   .path_mtu = IBV_MTU_1024,
                   .dest_qp_num = static_cast<std::uint32_t>(far),
                   .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                   .min_rnr_timer = 10,
                   .rnr_retry = 7};
  lane_.update([&](Scheduler& scheduler, Links& links) {
    scheduler.modify(qp_, attr);
    attr.qp_state = IBV_QPS_RTR;
    scheduler.modify(qp_, attr,
                     links.network()
                         ? Scheduler::Peer{links.open_network_path({}, far), {Links::network_index}}
                         : Scheduler::Peer{links.open_local_path({}, far), {Links::shm_index}});
    attr.qp_state = IBV_QPS_RTS;
    scheduler.modify(qp_, attr);
  });
}

void Endpoint::post(ibv_wr_opcode opcode, std::uint64_t value) {
  ibv_sge sge{reinterpret_cast<std::uintptr_t>(&value), sizeof value};
  ibv_send_wr request{.sg_list = &sge,
                      .num_sge = 1,
                      .opcode = opcode,
                      .send_flags = IBV_SEND_INLINE,
                      .wr = {.rdma = {0, peer_key_}}};
  ibv_send_wr* refused = nullptr;
  explorer::expect(process_.poller.post_send(*qp_, &request, refused, Posting::list) == 0,
                   "a request is refused");
}

void Endpoint::post_receives(unsigned count) {
  ibv_sge sge{0, sizeof word_, key_};
  ibv_recv_wr request{.sg_list = &sge, .num_sge = 1};
  for (ibv_recv_wr* refused = nullptr; count > 0; --count)
    explorer::expect(lane_.post_recv(*qp_, &request, refused) == 0, "a receive is refused");
}

unsigned Endpoint::poll(unsigned most) {
  std::array<ibv_wc, depth> room{};
  const auto wanted = std::span{room}.first(most);
  const int count = process_.poller.poll(*cq_, wanted);
  for (const ibv_wc& completion : wanted.first(count))
    explorer::expect(completion.status == IBV_WC_SUCCESS, "a request has failed");
  return count;
}

void Endpoint::poll_in_vain(unsigned times) {
  for (; times > 0; --times) explorer::expect(poll(1) == 0, "a completion comes from nowhere");
}

// As on an adapter, an event may be left over from an earlier wait, so this polls in a loop.
void Endpoint::wait_for(unsigned count, Manner manner) {
  while (count > 0) {
    if (manner != Manner::polls) process_.poller.arm(*cq_, false);
    const unsigned sleeps = process_.platform.sleeps();
    count -= poll(count);
    if (manner == Manner::polls) continue;
    explorer::expect(process_.platform.sleeps() == sleeps, "a poll has slept in an event loop");
    if (count > 0) wait_for_an_event(manner);
  }
}

bool Endpoint::has_event() const {
  pollfd channel{channel_.get(), POLLIN};
  return ::poll(&channel, 1, 0) == 1;
}

void Endpoint::wait_for_an_event(Manner manner) {
  if (manner == Manner::uses_select)
    explorer::await([&] { return has_event(); });
  else
    wait_in_the_shim(manner == Manner::uses_epoll ? EventWaiter::Call::poll
                                                  : EventWaiter::Call::read);
  explorer::expect(events_->take().has_value(), "the channel is readable, and has no event");
  process_.platform.this_thread().uses_events = true;
}

void Endpoint::wait_in_the_shim(EventWaiter::Call call) {
  using Step = EventWaiter::Step;
  EventWaiter& waiter = process_.waiter;
  do {
    const Step step = waiter.next(call);
    const auto [one, other] = waiter.doorbells();
    std::array<pollfd, 3> fds{{{channel_.get(), POLLIN}, {one, POLLIN}, {other, POLLIN}}};
    if (step == Step::watch) process_.platform.wait(fds, never);
    if (step == Step::sleep) explorer::await([&] { return has_event(); });
  } while (!has_event());
  waiter.end();
}

}  // namespace verbena::simulation

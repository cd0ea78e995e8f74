#include "lessons/shipped.hpp"

#include <bit>

#include "explorer/scenario.hpp"
#include "lessons/device.hpp"
#include "lessons/explored_platform.hpp"

namespace verbena::lab::shipped {
namespace {

using explorer::expect, explorer::together, explorer::with_each_step_failing;

struct Thing {
  explicit Thing(int initial = 7) : value{initial} {}
  int value;
};

void use_if_found(Pool<Thing>& pool, Handle<Thing> handle) {
  if (const Ref<Thing> thing = pool.find(handle))
    expect(thing.share()->value == 7, "lookup has found a broken object");
}

struct Pair {
  explicit Pair(Device& device) : client{device.add_end()}, server{device.add_end()} {
    device.connect(client, server.qp->number());
    device.connect(server, client.qp->number());
  }

  Device::End& client;
  Device::End& server;
};

ibv_send_wr request_for(ibv_wr_opcode opcode, const Device::Region& remote) {
  return {.opcode = opcode, .wr = {.rdma = {remote.address, remote.key}}};
}

// Allocates a type 2 window, and returns a work request that binds it.
ibv_send_wr add_window(Device& device, ibv_mw& window) {
  const Ref<Mw> mw = device.engine().memory_verbs().alloc_mw(device.pd(), IBV_MW_TYPE_2);
  device.on_close(
      [&device, handle = mw.handle()] { device.engine().memory_verbs().dealloc_mw(handle); });
  window = {.rkey = static_cast<std::uint32_t>(mw->first_key()), .type = IBV_MW_TYPE_2};
  return {.opcode = IBV_WR_BIND_MW, .bind_mw = {&window, window.rkey}};
}

bool bind(Device& device, const Device::End& end, ibv_send_wr request,
          const Device::Region& region) {
  ibv_mr mr{.lkey = region.key, .rkey = region.key};
  request.bind_mw.bind_info = {&mr, region.address, 8, IBV_ACCESS_REMOTE_READ};
  expect(device.post(end, request) == 0, "the bind is refused");
  ibv_wc completion{};
  expect(end.cq->poll({&completion, 1}) == 1, "the bind does not complete");
  return completion.status == IBV_WC_SUCCESS;
}

// Polls until the program holds the progress layer's lease. The clock advances in small steps
// meanwhile, so that the lease does not expire at once.
void take_lease(Device& device, const Device::End& end) {
  explorer::Run& run = *explorer::Run::current();
  run.settle();
  const Duration step = std::exchange(run.clock_step, 100ns);
  ibv_wc none{};
  for (std::uint32_t polls = 0; polls < tuning::polls_for_lease; ++polls)
    device.engine().poll_cq(*end.cq, std::span{&none, 1});
  run.clock_step = step;
}

void await_event(const Device::End& end) {
  pollfd channel{end.channel.get(), POLLIN};
  explorer::await([&] { return poll(&channel, 1, 0) == 1; });
  expect(end.events->take().has_value(), "the channel is readable, and has no event");
}

}  // namespace

void create_against_lookup() {
  Pool<Thing> pool{1};
  auto reservation = pool.reserve();
  const Handle<Thing> handle = reservation.handle();
  const auto create = [&] {
    reservation.construct(0);
    explorer::note("finishes building");
    reservation.construct();
    std::move(reservation).publish();
  };
  together({{"create", create}, {"lookup", [&] { use_if_found(pool, handle); }}});
  require(pool.destroy(handle));
}

// The slot is reused at once for a new object, which the old handle must not find.
void lookup_against_destroy() {
  Pool<Thing> pool{1};
  const Handle<Thing> handle = create(pool).handle();
  Handle<Thing> next;
  const auto destroy = [&] {
    require(pool.destroy(handle));
    next = create(pool, 8).handle();
  };
  together({{"lookup", [&] { use_if_found(pool, handle); }}, {"destroy", destroy}});
  require(pool.destroy(next));
}

void two_destroyers() {
  Pool<Thing> pool{1};
  const Handle<Thing> handle = create(pool).handle();
  int winners = 0;
  const auto destroy = [&] {
    use_if_found(pool, handle);
    if (pool.destroy(handle) == pool::Outcome::done) ++winners;
  };
  together({{"one", destroy}, {"another", destroy}});
  expect(winners == 1, "the object is not destroyed exactly once");
}

void eviction_against_lookup() {
  Device device;
  const Device::End& end = device.add_end();
  Device::Region& source = device.add_region(8);
  device.connect(end, Device::nobody);
  together({{"post", [&] { device.post(end, {.opcode = IBV_WR_SEND}, source.sge(8)); }},
            {"deregister", [&] { device.deregister(source); }}});
}

// The response has more packets than a QP may send in one turn, so the responder stops part-way and
// resumes later.
void deregistration_during_read() {
  constexpr std::uint32_t length = (packets_per_turn + 1) * wire::min_mtu;
  Device device;
  const Pair pair{device};
  Device::Region& remote = device.add_region(length);
  const Device::Region& local = device.add_region(length);
  const auto read = [&] {
    device.post(pair.client, request_for(IBV_WR_RDMA_READ, remote), local.sge(length));
  };
  together({{"read", read}, {"deregister", [&] { device.deregister(remote); }}});
  explorer::await([&] { return pair.client.cq->size() == 1; });
  const ibv_wc_status status = device.poll(pair.client).at(0).status;
  expect(status == IBV_WC_SUCCESS || status == IBV_WC_REM_ACCESS_ERR,
         "the READ has a wrong status");
}

void bind_against_deregistration() {
  Device device;
  const Device::End& end = device.add_end();
  Device::Region& region = device.add_region(8);
  ibv_mw window{};
  const ibv_send_wr request = add_window(device, window);
  device.connect(end, Device::nobody);
  bool is_bound = false;
  bool is_gone = false;
  together({{"bind", [&] { is_bound = bind(device, end, request, region); }},
            {"deregister", [&] { is_gone = device.deregister(region); }}});
  expect(is_bound != is_gone, "the bind and the deregistration both succeed or both fail");
}

void two_joins() {
  Device device;
  const wire::Gid group = *wire::Gid::parse("239.1.1.1");
  const Device::End& one = device.add_end(IBV_QPT_UD);
  const Device::End& other = device.add_end(IBV_QPT_UD);
  Multicast& multicast = device.engine().multicast();
  together({{"one QP", [&] { multicast.attach(one.qp, group); }},
            {"another", [&] { multicast.attach(other.qp, group); }}});
  multicast.detach(*one.qp, group);
  multicast.detach(*other.qp, group);
}

void cq_destroy_against_completion() {
  Device device;
  Device::End& end = device.add_end();
  device.connect(end, Device::nobody);
  device.post(end, {.opcode = IBV_WR_SEND});
  const auto flush = [&] {
    device.engine().modify_qp(end.qp, {.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    device.engine().destroy(end.qp, 0);
  };
  const auto destroy_cq = [&] {
    unless_busy([&] { destroy(device.engine().objects().cqs, end.cq); });
  };
  together({{"complete", flush}, {"destroy", destroy_cq}});
}

// The window is older than its MR, and a WRITE is outstanding.
void close_with_live_objects() {
  Device device;
  const Pair pair{device};
  ibv_mw window{};
  const ibv_send_wr request = add_window(device, window);
  const Device::Region& region = device.add_region(8);
  expect(bind(device, pair.server, request, region), "the bind fails");
  together({{"program", [&] {
               device.post(pair.client, request_for(IBV_WR_RDMA_WRITE, region), region.sge(8));
               device.close();
             }}});
  expect(device.engine().objects().pds.size() == 0, "closing has left objects",
         explorer::Failure::Kind::leak);
}

void task_against_destroy() {
  Device device;
  const Pair pair{device};
  const Device::Region& region = device.add_region(8);
  const auto send = [&] { device.post(pair.client, request_for(IBV_WR_RDMA_WRITE, region)); };
  together({{"send", send}, {"destroy", [&] { device.engine().destroy(pair.server.qp, 0); }}});
}

void timer_against_destroy() {
  Device device;
  Device::End& end = device.add_end();
  device.connect(end, Device::nobody, 18);
  device.post(end, {.opcode = IBV_WR_SEND});
  together({{"clock", [] { explorer::pass_time(2s); }},
            {"destroy", [&] { device.engine().destroy(end.qp, 0); }}});
}

// The program may or may not hold the lease. It arms its CQ, posts, and sleeps in a call that the
// engine does not intercept. So only the progress thread can run the timeout that fails the
// request.
void hand_over() {
  Device device;
  const Device::End& end = device.add_end();
  device.connect(end, Device::nobody, 10);
  if (explorer::choose(2) == 1) take_lease(device, end);
  together({{"program", [&] {
               device.engine().arm_cq(*end.cq, false);
               device.post(end, {.opcode = IBV_WR_SEND});
               await_event(end);
             }}});
}

// The last WRITE waits for a batch that never fills, and the program makes no more calls.
void unfinished_batch() {
  Device device;
  const Pair pair{device};
  const Device::Region& source = device.add_region(1);
  const Device::Region& target = device.add_region(1);
  const ibv_send_wr write = request_for(IBV_WR_RDMA_WRITE, target);
  take_lease(device, pair.client);
  for (std::uint32_t i = 0; i < tuning::batching_depth; ++i) device.post(pair.client, write);
  source.memory[0] = std::byte{1};
  together({{"program", [&] {
               device.post(pair.client, write, source.sge(1));
               explorer::await([&] { return target.memory[0] == std::byte{1}; });
             }}});
}

// One thread becomes the lock's bias owner, while two others compete for the lock.
void favoured_lock() {
  Sync::BiasedMutex mutex;
  int inside = 0;
  const auto visit = [&] {
    std::scoped_lock lock{mutex};
    expect(++inside == 1, "two threads hold the lock");
    explorer::note("holds the lock");
    --inside;
  };
  const auto keep_visiting = [&] {
    for (unsigned visits = 0; visits <= explorer::Futex::locks_for_bias; ++visits) visit();
  };
  together({{"bias owner", keep_visiting}, {"another", visit}, {"a third", visit}});
}

// The explorer's heap fills new memory with junk, so an uninitialised field shows.
void destroy_unconfigured() {
  constexpr std::array types{IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD};
  Device device;
  Device::End& end = device.add_end(types.at(explorer::choose(types.size())));
  const ibv_qp_attr attr = device.engine().query_qp(*end.qp);
  expect(attr.qp_state == IBV_QPS_RESET && attr.dest_qp_num == 0, "a new QP has junk in it");
  device.engine().destroy(end.qp, 0);
}

// Tries every value of each REQ byte that holds an enum or announces an alternate path.
void any_request() {
  constexpr std::array offsets{43, 50, 51, 96, 100};
  wire::MadPacket bytes = wire::build_mad({.body = wire::Req{}}, {});
  const std::size_t offset = wire::mad_offset::body + offsets.at(explorer::choose(offsets.size()));
  bytes.at(offset) = static_cast<std::byte>(explorer::choose(256));
  wire::Packet packet;
  expect(parse(bytes, packet), "the packet is malformed");
  const auto mad = parse_mad(packet);
  if (!mad) return;
  const auto& req = std::get<wire::Req>(mad->body);
  expect(req.transport != wire::Service::ud && std::has_single_bit(req.mtu) &&
             req.mtu >= wire::min_mtu && req.mtu <= wire::max_mtu,
         "the parser has accepted an invalid enum value");
}

// A datagram opens its path as it is sent, so that is where a transmit can fail.
void failing_transmit() {
  Device device;
  const Device::End& end = device.add_end(IBV_QPT_UD);
  device.connect(end, {});
  AhName ah{};
  ah.object = device.engine().create_ah(device.pd(), device.own_address());
  const ibv_send_wr request{.opcode = IBV_WR_SEND,
                            .wr = {.ud = {&ah, static_cast<std::uint32_t>(end.qp->number())}}};
  with_each_step_failing([&] { device.post(end, request); });
  destroy(device.engine().objects().ahs, ah.object);
}

void failing_open() {
  Config config = Device::config();
  config.counters = "/dev/null/counters";  // This path cannot be opened.
  std::optional<Engine> engine;
  explorer::unguarded([&] {
    with_each_step_failing(
        [&] { engine.emplace(config, "", std::make_unique<ExploredPlatform>()); });
  });
  engine.reset();
  Device{config}.add_end();
}

void failing_create() {
  Device device;
  Device::End& end = device.add_end();
  device.engine().destroy(end.qp, 0);
  const auto create = [&] {
    if (!end.qp) device.add_qp(end, IBV_QPT_RC);
    device.connect(end, end.qp->number());
  };
  with_each_step_failing(create);
  create();
  device.post(end, {.opcode = IBV_WR_RDMA_WRITE});
  explorer::await([&] { return end.cq->size() == 1; });
}

// Resizes a CQ whose ring has wrapped around and is not empty.
void failing_resize() {
  Device device;
  const Device::End& end = device.add_end();
  ibv_wc oldest{};
  for (std::uint64_t id = 0; id < 6; ++id) {
    if (id >= 3) end.cq->poll({&oldest, 1});
    expect(end.cq->push([&](ibv_wc& wc) { wc.wr_id = id; }, false), "the CQ is full");
  }
  with_each_step_failing([&] { end.cq->resize(16); });
  const std::vector<ibv_wc> left = device.poll(end);
  expect(left.size() == 3 && left.front().wr_id == 3 && left.back().wr_id == 5,
         "the resize has lost completions");
}

}  // namespace verbena::lab::shipped

#include "simulation/bulk.hpp"

#include <bit>
#include <cstring>
#include <numeric>

namespace verbena::simulation {
namespace {

constexpr std::uint32_t message_length = 1 << 20;
constexpr unsigned rights =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

struct Side {
  Side(unsigned number, Network& network, Chance& chance)
      : host{number, network, chance}, memory(message_length / sizeof(std::uint32_t)) {
    std::iota(memory.begin(), memory.end(), number << 24);
    Objects& objects = host.objects;
    const Handle<Pd> pd = Pd::create(objects.pds).handle();
    const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
    const Ref<Mr> mr = create_with_key(objects.mrs, objects.keys, depend_on(objects.pds, pd),
                                       Mr::Attributes{{address, message_length}, 0, rights});
    whole = {0, message_length, static_cast<std::uint32_t>(mr->key())};
    cq = create(objects.cqs, Cq::Attributes{1}, objects.limits, 0U);
    qp = create(objects.qps, Qp::Number{host.next_qpn()},
                Qp::Attributes{.pd = depend_on(objects.pds, pd),
                               .send_cq = depend_on(objects.cqs, cq.handle()),
                               .recv_cq = depend_on(objects.cqs, cq.handle()),
                               .cap = {1, 1, 1, 1}},
                objects.limits);
  }

  void connect(const Side& peer, Network& network, ibv_qp_attr attr, std::uint32_t window) {
    attr.qp_state = IBV_QPS_RTR;
    attr.dest_qp_num = static_cast<std::uint32_t>(peer.qp->number());
    attr.ah_attr.grh.dgid = std::bit_cast<ibv_gid>(peer.host.address);
    Scheduler::Peer way{.origin = {0, {.source = peer.host.address}}};
    way.path = network.open_path(host.route_to(peer.host), window);
    host.scheduler.modify(qp, attr, std::move(way));
    attr.qp_state = IBV_QPS_RTS;
    host.scheduler.modify(qp, attr);
  }

  Host host;
  std::vector<std::uint32_t> memory;
  ibv_sge whole{};
  Ref<Cq> cq;
  Ref<Qp> qp;
};

// The limit on wire bytes per payload byte. Headers add 2%. If the receiver keeps out-of-order
// packets, each loss costs about one retransmitted packet. Otherwise it costs a whole window
// (go-back-N).
double most_bytes_per_byte(unsigned loss, const Host& receiver) {
  if (loss == 0) return 1.03;
  return receiver.keeps_early_packets() ? 1.4 : 3;
}

}  // namespace

void play_bulk_transfer(std::uint64_t seed, Tally& tally) {
  Chance chance{seed};
  Time now{};
  const unsigned loss = chance.one_of({0U, 1U, 1U, 3U});
  Network network{chance, now, loss};
  Side client{0, network, chance};
  Side server{1, network, chance};

  const auto reads = chance.one_of<std::uint8_t>({1, 2, 16});
  const ibv_qp_attr attr{.path_mtu = IBV_MTU_1024,
                         .qp_access_flags = rights,
                         .max_rd_atomic = reads,
                         .max_dest_rd_atomic = reads,
                         .timeout = 16,
                         .retry_cnt = 0};
  const std::uint32_t window = chance.one_of({16U, 64U, 128U});
  client.connect(server, network, attr, window);
  server.connect(client, network, attr, window);

  const bool is_read = chance.percent(60);
  const auto expected = (is_read ? server : client).memory;
  ibv_send_wr request{.sg_list = &client.whole,
                      .num_sge = 1,
                      .opcode = is_read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                      .send_flags = IBV_SEND_SIGNALED,
                      .wr = {.rdma = {0, server.whole.lkey}}};
  ibv_send_wr* refused = nullptr;
  expect(client.qp->post(&request, refused) == 0, "the bulk transfer is refused");
  client.host.scheduler.on_post_send(*client.qp);

  ibv_wc completion{};
  while (client.cq->poll({&completion, 1}) == 0) {
    network.flush();
    const Time next =
        std::min({network.next_arrival(), client.host.next_turn(), server.host.next_turn()});
    expect(next < Time{1min}, "the bulk transfer hangs");
    now = std::max(now, next) + 100ns + chance.up_to(3us);
    for (Side* side : {&client, &server}) side->host.set_time(now);
    while (const auto frame = network.receive())
      (host_at(frame->envelope.route.destination) == 0 ? client : server).host.receive(*frame);
    for (Side* side : {&client, &server}) side->host.run();
  }

  const char* name = is_read ? "READ" : "WRITE";
  const Side& receiver = is_read ? client : server;
  const double ratio = static_cast<double>(network.bytes_sent()) / message_length;
  expect(completion.status == IBV_WC_SUCCESS && receiver.memory == expected,
         "the bulk {} does not arrive whole", name);
  expect(ratio <= most_bytes_per_byte(loss, receiver.host),
         "the bulk {} puts {:.2f} times its length on the wire, at {}% loss", name, ratio, loss);
  tally["long READs under loss"] += is_read && loss != 0 ? 1 : 0;
}

}  // namespace verbena::simulation

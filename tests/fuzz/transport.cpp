// Fuzzes one QP of any type, in any state, whose peer sends arbitrary packets. Each MR is a
// separate heap block that is freed on deregistration, so ASan sees any stray or late access.

#include <deque>

#include "fuzz/fuzz.hpp"
#include "transport/scheduler.hpp"

namespace verbena::fuzz {
namespace {

constexpr std::uint32_t path_mtu = 256;
constexpr std::uint32_t region_size = 4 * path_mtu;
constexpr std::uint32_t own_qpn = 0x100;
constexpr unsigned every_right = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                                 IBV_ACCESS_MW_BIND | newer::access_flush;

struct Wire final : Router {
  struct Path final : wire::Path {
    explicit Path(Wire& of) : wire{of} {}
    std::size_t lend(std::span<wire::Buffer> buffers) override {
      buffers = buffers.first(std::min(buffers.size(), wire.room));
      wire.room -= buffers.size();
      for (wire::Buffer& buffer : buffers) buffer.data = wire.sent.emplace_back(buffer.size).data();
      return buffers.size();
    }
    std::uint32_t window(std::uint32_t /*mtu*/) const override { return 8; }
    Wire& wire;
  };

  std::span<wire::Path* const> paths_to(const DatagramTarget&, TaskContext&) override {
    return paths;
  }

  std::size_t room = 1000;
  std::deque<std::vector<std::byte>> sent;
  Path path{*this};
  std::array<wire::Path*, 1> paths{&path};
};

class Victim {
 public:
  explicit Victim(Input& input)
      : input_{input}, first_psn_{input.one_of({0U, wire::Psn::mask - 2})} {
    regions_[0] = add_region(every_right);
    regions_[1] = add_region(IBV_ACCESS_REMOTE_READ);
    const Ref<Mw> window = create_with_key(objects_.mws, objects_.keys, pd(), IBV_MW_TYPE_2);
    window_ = {.rkey = static_cast<std::uint32_t>(window->first_key()), .type = IBV_MW_TYPE_2};
    ah_.object = create(objects_.ahs, Ah{pd()});
    cq_ = create(objects_.cqs, Cq::Attributes{input.one_of({256U, 2U})}, objects_.limits, 0U);
    create_qp(
        input.one_of({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV}));
    scheduler_.context().port_mtu = path_mtu;
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})
      if (!input.rarely()) move_to(state);
  }

  void take_step() {
    switch (input_.up_to(15)) {
      case 0:
      case 1: post_send(); break;
      case 2: post_receive(); break;
      case 3: scheduler_.context().now += input_.one_of<Duration>({10us, 1ms, 20ms, 1s}); break;
      case 4: wire_.room = input_.one_of({1000U, 0U, 1U}); break;
      case 5: move_to(static_cast<ibv_qp_state>(input_.up_to(IBV_QPS_ERR))); break;
      case 6:
        if (input_.rarely()) deregister(regions_[0]);
        break;
      default: receive();
    }
    if (!input_.rarely()) scheduler_.run();
    scheduler_.on_links_transmitted(input_.rarely() ? 1 : 0);
    judge();
  }

  void finish() {
    move_to(IBV_QPS_ERR);
    judge();
    expect(qp_->sq().empty() && qp_->rq().empty(), "ERR flushes all");
    expect(regions_[1].bytes == std::vector<std::byte>(region_size),
           "read-only memory stays as it is");
  }

 private:
  struct Region {
    std::vector<std::byte> bytes;
    Handle<Mr> mr;
    ibv_mr name{};
  };

  Dependency<Pd> pd() { return depend_on(objects_.pds, pd_); }
  Dependency<Cq> cq() { return depend_on(objects_.cqs, cq_.handle()); }

  // Registers a new MR whose IOVA is 0.
  Region add_region(unsigned access) {
    Region region{std::vector<std::byte>(region_size)};
    const Range memory{reinterpret_cast<std::uintptr_t>(region.bytes.data()), region_size};
    const Ref<Mr> mr =
        create_with_key(objects_.mrs, objects_.keys, pd(), Mr::Attributes{memory, 0, access});
    region.mr = mr.handle();
    region.name.lkey = static_cast<std::uint32_t>(mr->key());
    return region;
  }

  void deregister(Region& region) {
    const auto evict = [&](const Mr& mr) { scheduler_.context().keys.evict(mr); };
    if (objects_.mrs.destroy(region.mr, evict) == pool::Outcome::done)
      region.bytes = std::vector<std::byte>{};
  }

  void create_qp(ibv_qp_type type) {
    Qp::Attributes attributes{.type = type, .cap = {8, 8, 2, 2}};
    Srq::Attributes of_srq{.pd = pd(), .size = {8, 2}};
    if (type == IBV_QPT_XRC_RECV) {
      const Handle<Xrcd> xrcd =
          create(objects_.xrcds, Xrcd{std::make_shared<XrcDomain>()}).handle();
      attributes.creator.xrcd = depend_on(objects_.xrcds, xrcd);
      of_srq.xrcd = depend_on(objects_.xrcds, xrcd);
      of_srq.cq = cq();
    } else {
      attributes.pd = pd();
      attributes.send_cq = cq();
      if (type != IBV_QPT_XRC_SEND) attributes.recv_cq = cq();
    }
    if (type == IBV_QPT_XRC_RECV || (attributes.recv_cq && input_.flag()))
      srq_ =
          create_with_key(objects_.srqs, objects_.srq_numbers, std::move(of_srq), objects_.limits);
    if (attributes.recv_cq) attributes.srq = depend_on(objects_.srqs, srq_.handle());
    qp_ = create(objects_.qps, Qp::Number{wire::Qpn{own_qpn}}, std::move(attributes),
                 objects_.limits);
  }

  void move_to(ibv_qp_state state) {
    const ibv_qp_state from = qp_->state();
    const bool is_allowed = state == IBV_QPS_RESET || state == IBV_QPS_ERR ||
                            (state <= IBV_QPS_SQD && state == from + 1) ||
                            (state == IBV_QPS_RTS && (from == IBV_QPS_SQD || from == IBV_QPS_SQE));
    if (!is_allowed) return;
    ibv_qp_attr attr = qp_->attr();
    if (state == IBV_QPS_INIT)
      attr = {.path_mtu = IBV_MTU_256,
              .rq_psn = first_psn_,
              .sq_psn = first_psn_,
              .qp_access_flags = input_.mostly(every_right),
              .max_rd_atomic = input_.one_of<std::uint8_t>({2, 1, 0}),
              .max_dest_rd_atomic = input_.one_of<std::uint8_t>({2, 1, 0}),
              .timeout = input_.one_of<std::uint8_t>({14, 1, 0}),
              .retry_cnt = input_.one_of<std::uint8_t>({7, 0}),
              .rnr_retry = input_.one_of<std::uint8_t>({7, 1})};
    attr.qp_state = state;
    attr.sq_draining = state == IBV_QPS_SQD;
    const bool connects = state == IBV_QPS_RTR && qp_->type() != IBV_QPT_UD;
    scheduler_.modify(qp_, attr, {connects ? std::make_unique<Wire::Path>(wire_) : nullptr});
  }

  std::uint32_t some_key() {
    return input_.mostly(
        input_.one_of({regions_[0].name.lkey, regions_[1].name.lkey, window_.rkey}));
  }
  std::uint32_t some_length() {
    return input_.one_of({8U, 0U, path_mtu, 2 * path_mtu, 3 * path_mtu + 8, region_size,
                          input_.up_to(region_size + 1)});
  }
  std::uint64_t some_address() {
    return input_.mostly<std::uint64_t>(
        input_.one_of({0U, region_size - 8, input_.up_to(region_size + 1)}));
  }
  wire::Feth some_feth() {
    return {static_cast<std::uint8_t>(input_.up_to(15)),
            static_cast<wire::Feth::Level>(input_.up_to(3))};
  }
  ibv_sge some_sge() { return {some_address(), some_length(), some_key()}; }

  void post_send() {
    std::array list{some_sge(), some_sge()};
    ibv_send_wr request{
        .wr_id = ++last_posted_,
        .sg_list = list.data(),
        .num_sge = static_cast<int>(input_.up_to(2)),
        .opcode = static_cast<ibv_wr_opcode>(input_.up_to(IBV_WR_ATOMIC_WRITE)),
        .send_flags = input_.one_of<unsigned>({IBV_SEND_SIGNALED, IBV_SEND_FENCE, 0}),
        .invalidate_rkey = window_.rkey};
    request.bind_mw = {
        &window_, window_.rkey, {&regions_[0].name, 8, region_size / 2, every_right}};
    if (qp_->type() == IBV_QPT_UD) request.wr.ud.ah = &ah_;
    if (request.opcode == newer::wr_flush)
      request.wr = flush_request(some_key(), {some_address(), some_length()}, some_feth()).wr;
    ibv_send_wr* refused = nullptr;
    qp_->post(&request, refused, Posting::batch);
    scheduler_.on_post_send(*qp_);
  }

  void post_receive() {
    std::array list{some_sge(), some_sge()};
    ibv_recv_wr request{0, nullptr, list.data(), static_cast<int>(input_.up_to(2))};
    ibv_recv_wr* refused = nullptr;
    srq_ ? srq_->post(&request, refused) : qp_->post(&request, refused);
  }

  void receive() {
    const ibv_qp_attr now = scheduler_.query(*qp_);
    const auto opcode =
        input_.mostly(in_service(qp_->service(), static_cast<wire::Opcode>(input_.up_to(0x1f))));
    const wire::Psn near{info(opcode).is_request() ? now.rq_psn : now.sq_psn - 1};
    const wire::Psn psn = near + input_.mostly(input_.one_of({0U, 1U, 2U, ~0U, ~1U, ~2U, ~3U}));
    const wire::Headers headers{
        .bth = {.opcode = opcode,
                .ack_request = input_.flag(),
                .destination = wire::Qpn{own_qpn},
                .psn = psn},
        .srq = srq_ ? srq_->number() : wire::Srqn{},
        .feth = some_feth(),
        .reth = {some_address(), wire::Key{some_key()}, input_.mostly(some_length())},
        .atomic = {some_address(), wire::Key{some_key()}, 1},
        .aeth = {{input_.one_of({wire::AckKind::ack, wire::AckKind::nak, wire::AckKind::rnr_nak}),
                  static_cast<std::uint8_t>(input_.up_to(4))}},
        .invalidate = wire::Key{some_key()}};
    if (info(opcode).operation == wire::Operation::none) return;

    const std::uint32_t size = info(opcode).has(wire::part::payload) ? some_length() : 0;
    std::vector bytes(packet_size(opcode, size), std::byte{0xff});
    build(headers, size, bytes.data());
    input_.garble(bytes);
    const wire::Route route{.traffic_class = input_.mostly<std::uint8_t>(0)};
    if (wire::Packet packet; parse(bytes, packet)) scheduler_.deliver(packet, {0, route});
  }

  void judge() {
    for (const auto& bytes : std::exchange(wire_.sent, {})) {
      wire::Packet packet;
      expect(parse(bytes, packet) && packet.payload.size() <= path_mtu,
             "it sends sound packets only");
    }
    if (input_.rarely()) return;
    for (ibv_wc completion{}; cq_->poll({&completion, 1}) == 1;)
      if (completion.wr_id != 0)
        expect(std::exchange(last_completed_, completion.wr_id) < completion.wr_id,
               "requests complete once, in order");
  }

  Input& input_;
  const std::uint32_t first_psn_;
  std::array<Region, 2> regions_;
  Objects objects_{Limits{}, 1};
  const Handle<Pd> pd_ = Pd::create(objects_.pds).handle();
  ibv_mw window_{};
  AhName ah_{};
  Ref<Cq> cq_;
  Ref<Srq> srq_;
  Ref<Qp> qp_;
  Wire wire_;
  Scheduler scheduler_{objects_, wire_, nullptr};
  std::uint64_t last_posted_ = 0;
  std::uint64_t last_completed_ = 0;
};

}  // namespace

void transport(Input& input) {
  Victim victim{input};
  while (input.has_more()) victim.take_step();
  victim.finish();
}

}  // namespace verbena::fuzz

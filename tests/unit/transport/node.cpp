#include "unit/transport/node.hpp"

#include <cstring>
#include <stdexcept>

namespace verbena::test {

class Node::Path final : public wire::Path {
 public:
  explicit Path(Node& node) : node_{node} {}

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    const std::size_t count = std::min(buffers.size(), node_.link_room);
    node_.link_room -= count;
    node_.bursts += count != 0 ? 1 : 0;
    for (wire::Buffer& buffer : buffers.first(count))
      buffer.data = node_.sent_.emplace_back(buffer.size).data();
    return count;
  }
  std::uint32_t window(std::uint32_t /*mtu*/) const override { return node_.settings_.window; }
  bool is_waiting_for_peer() override { return node_.peer_is_slow; }
  wire::PathTraits traits() const override {
    return {.may_lose = node_.link_may_lose,
            .wants_streaming = node_.link_wants_streaming,
            .wants_long_turns = node_.settings_.link_wants_long_turns};
  }
  void leave_receipt(wire::Qpn /*responder*/, wire::Psn psn) override {
    node_.receipts.push_back(psn.value());
  }

 private:
  Node& node_;
};

struct Node::Events final : EventSink {
  void raise(Event event) override { raised.push_back(event.type); }
  std::vector<ibv_event_type> raised;
};

class Node::OneWay final : public Router {
 public:
  explicit OneWay(Node& node) : path_{node} {}
  std::span<wire::Path* const> paths_to(const DatagramTarget&, TaskContext&) override {
    return paths_;
  }

 private:
  Path path_;
  std::array<wire::Path*, 1> paths_{&path_};
};

Node::Node(const Settings& settings)
    : settings_{settings},
      memory_(64 << 10),
      events_{std::make_shared<Events>()},
      router_{std::make_unique<OneWay>(*this)},
      scheduler_{objects_, *router_, nullptr} {
  const Handle<Pd> handle = Pd::create(objects_.pds).handle();
  const auto pd = [&] { return depend_on(objects_.pds, handle); };
  const auto cq = [&] { return depend_on(objects_.cqs, cq_.handle()); };
  const std::uint64_t address = sge(0, 0).addr;
  const Ref<Mr> mr = create_with_key(
      objects_.mrs, objects_.keys, pd(),
      Mr::Attributes{
          {address, memory_.size()}, address, IBV_ACCESS_LOCAL_WRITE | Settings{}.access});
  mr_ = mr.handle();
  key_ = static_cast<std::uint32_t>(mr->key());
  ah_.object = create(objects_.ahs, Ah{pd()});
  cq_ = create(objects_.cqs, Cq::Attributes{.entries = settings.cq_size, .async = {events_}},
               objects_.limits, 0U);

  Qp::Attributes attributes{
      .type = settings.type, .cap = {128, 128, 4, 4, 64}, .creator = {{events_}}};
  if (settings.type == IBV_QPT_XRC_RECV) {
    const Handle<Xrcd> xrcd = create(objects_.xrcds, Xrcd{std::make_shared<XrcDomain>()}).handle();
    attributes.creator.xrcd = depend_on(objects_.xrcds, xrcd);
    srq_ = create_with_key(
        objects_.srqs, objects_.srq_numbers,
        Srq::Attributes{pd(), depend_on(objects_.xrcds, xrcd), cq(), {128, 4}, {events_}},
        objects_.limits);
  } else {
    attributes.pd = pd();
    attributes.send_cq = cq();
    if (settings.type != IBV_QPT_XRC_SEND) attributes.recv_cq = cq();
  }
  qp_ =
      create(objects_.qps, Qp::Number{wire::Qpn{node_qpn}}, std::move(attributes), objects_.limits);
  scheduler_.context().port_mtu = mtu;
  scheduler_.context().reorder_room = settings.reorder_room;
  scheduler_.context().now = Time{1s};
  for (const ibv_qp_state step : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})
    if (step <= settings.state) move_to(step);
}

Node::~Node() = default;

void Node::move_to(ibv_qp_state state) {
  const ibv_qp_attr attr{.qp_state = state,
                         .path_mtu = settings_.path_mtu,
                         .qkey = node_qkey,
                         .rq_psn = settings_.first_psn,
                         .sq_psn = settings_.first_psn,
                         .dest_qp_num = node_qpn,
                         .qp_access_flags = settings_.access,
                         .en_sqd_async_notify = state == IBV_QPS_SQD,
                         .sq_draining = state == IBV_QPS_SQD,
                         .max_rd_atomic = settings_.max_rd_atomic,
                         .max_dest_rd_atomic = settings_.max_dest_rd_atomic,
                         .min_rnr_timer = settings_.min_rnr_timer,
                         .timeout = settings_.timeout,
                         .retry_cnt = settings_.retry_cnt,
                         .rnr_retry = settings_.rnr_retry};
  const bool connects = state == IBV_QPS_RTR && settings_.type != IBV_QPT_UD;
  scheduler_.modify(qp_, attr, {connects ? std::make_unique<Path>(*this) : nullptr});
  run();
}

ibv_sge Node::sge(std::size_t offset, std::size_t length) const {
  return {reinterpret_cast<std::uintptr_t>(memory_.data()) + offset,
          static_cast<std::uint32_t>(length), key_};
}

Remote Node::remote(std::size_t offset) const { return {sge(offset, 0).addr, key_}; }

Image Node::bytes(std::size_t offset, std::size_t length) const {
  return {memory_.data() + offset, memory_.data() + offset + length};
}

void Node::fill(std::size_t offset, const Image& image) {
  std::ranges::copy(image, &memory_[offset]);
}

std::uint64_t Node::word(std::size_t offset) const {
  std::uint64_t value = 0;
  std::memcpy(&value, &memory_[offset], sizeof value);
  return value;
}

void Node::deregister() {
  objects_.mrs.destroy(mr_, [&](const Mr& mr) { scheduler_.context().keys.evict(mr); });
}

void Node::post(Request request) {
  ibv_send_wr* refused = nullptr;
  if (settings_.type == IBV_QPT_UD) request.get()->wr.ud = {&ah_, node_qpn, node_qkey};
  ASSERT_EQ(qp_->post(request.get(), refused), 0);
  scheduler_.on_post_send(*qp_);
  run();
}

void Node::post_receive(std::vector<ibv_sge> sges, std::uint64_t id) {
  ibv_recv_wr request{id, nullptr, sges.data(), static_cast<int>(sges.size())};
  ibv_recv_wr* refused = nullptr;
  ASSERT_EQ(srq_ ? srq_->post(&request, refused) : qp_->post(&request, refused), 0);
}

std::vector<ibv_wc> Node::take_completions() {
  std::vector<ibv_wc> completions(cq_->size());
  cq_->poll(completions);
  return completions;
}

std::vector<ibv_event_type> Node::take_events() { return std::exchange(events_->raised, {}); }

std::vector<Carried> Node::take_packets() {
  std::vector<Carried> packets;
  for (const auto& bytes : std::exchange(sent_, {})) {
    wire::Packet parsed;
    if (!parse(bytes, parsed)) throw std::logic_error{"the node sent a malformed packet"};
    const auto* payload = reinterpret_cast<const std::uint8_t*>(parsed.payload.data());
    packets.push_back(
        {static_cast<const wire::Headers&>(parsed), {payload, payload + parsed.payload.size()}});
  }
  return packets;
}

Carried Node::take_packet() {
  if (sent_.size() != 1)
    throw std::logic_error{"expected one packet, got " + testing::PrintToString(take_packets())};
  return take_packets().front();
}

void Node::receive(const std::vector<Carried>& burst, const Origin& origin) {
  for (const Carried& carried : burst) deliver(carried, origin);
  run();
}

void Node::receive(const wire::Receipt& receipt) {
  scheduler_.deliver(receipt);
  run();
}

void Node::deliver(const Carried& packet, const Origin& origin) {
  const auto size = static_cast<std::uint32_t>(packet.payload.size());
  std::vector<std::byte> bytes(packet_size(packet.bth.opcode, size));
  std::ranges::copy(std::as_bytes(std::span{packet.payload}),
                    build(packet, size, bytes.data()).begin());
  wire::Packet parsed;
  if (!parse(bytes, parsed)) throw std::logic_error{"the test made a malformed packet"};
  if (!scheduler_.deliver(parsed, origin))
    ++scheduler_.context().counters.stray_pkts;  // A lane counts it in the same way.
}

void Node::advance(Duration time) {
  scheduler_.context().now += time;
  run();
}

void Node::time_out() {
  const std::size_t sent_before = sent_.size();
  advance(ack_timeout / 2);
  sent_.resize(sent_before);
  advance(ack_timeout / 2);
}

void Node::run() {
  for (bool goes_on = true; goes_on;) {
    const std::uint64_t sent_before = scheduler_.context().packets_sent;
    scheduler_.run();
    scheduler_.on_links_transmitted(link_is_backlogged ? 1 : 0);
    const std::uint64_t sent = scheduler_.context().packets_sent - sent_before;
    if (sent != 0) turns.push_back(sent);
    goes_on = scheduler_.has_runnable() && sent != 0;
  }
}

void exchange(Node& one, Node& other) {
  for (;;) {
    const auto forth = one.take_packets();
    const auto back = other.take_packets();
    if (forth.empty() && back.empty()) return;
    other.receive(forth);
    one.receive(back);
  }
}

testing::Matcher<Carried> packet(wire::Opcode opcode, std::uint32_t psn) {
  const auto opcode_of = [](const Carried& one) { return static_cast<int>(one.bth.opcode); };
  const auto psn_of = [](const Carried& one) { return one.bth.psn.value(); };
  return AllOf(testing::ResultOf("opcode", opcode_of, static_cast<int>(opcode)),
               testing::ResultOf("PSN", psn_of, psn));
}

testing::Matcher<Carried> answer(wire::Syndrome syndrome, std::uint32_t psn,
                                 wire::Service service) {
  const auto syndrome_of = [](const Carried& one) { return one.aeth.syndrome; };
  return AllOf(packet(in_service(service, wire::Opcode::rc_acknowledge), psn),
               testing::ResultOf("syndrome", syndrome_of, syndrome));
}

void PrintTo(const Carried& packet, std::ostream* out) {
  *out << fmt::format("{{opcode {}, PSN {}, syndrome {}/{}, {} bytes}}",
                      static_cast<int>(packet.bth.opcode), packet.bth.psn.value(),
                      static_cast<int>(packet.aeth.syndrome.kind), packet.aeth.syndrome.value,
                      packet.payload.size());
}

}  // namespace verbena::test

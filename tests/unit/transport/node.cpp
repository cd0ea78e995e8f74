#include "unit/transport/node.hpp"

#include <cstring>
#include <stdexcept>

namespace verbena::test {
namespace {

constexpr std::uint32_t qpn = 0x4242;

template <class T, class... Args>
Ref<T> create(Pool<T>& pool, Args&&... args) {
  auto reservation = pool.reserve();
  reservation.construct(std::forward<Args>(args)...);
  return std::move(reservation).publish();
}

}  // namespace

class Node::Path final : public wire::Path {
 public:
  explicit Path(Node& node) : node_{node} {}

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    const std::size_t count = std::min(buffers.size(), node_.link_room);
    node_.link_room -= count;
    for (wire::Buffer& buffer : buffers.first(count))
      buffer.data = node_.sent_.emplace_back(buffer.size).data();
    return count;
  }
  std::uint32_t window(std::uint32_t /*mtu*/) const override { return node_.settings_.window; }
  bool is_waiting_for_peer() override { return node_.peer_is_slow; }

 private:
  Node& node_;
};

struct Node::Events final : EventSink {
  void raise(Event event) override { raised.push_back(event.type); }
  std::vector<ibv_event_type> raised;
};

Node::Node(const Settings& settings)
    : settings_{settings}, memory_(64 << 10), events_{std::make_shared<Events>()} {
  const Handle<Pd> pd = create(pds_).handle();
  const Ref<Mr> mr =
      mrs_.create(pds_.depend_on(pd), {std::as_writable_bytes(std::span{memory_}), sge(0, 0).addr,
                                       IBV_ACCESS_LOCAL_WRITE | Settings{}.access});
  mr_ = mr.handle();
  key_ = static_cast<std::uint32_t>(mr->key());
  cq_ = create(cqs_, Cq::Attributes{.entries = settings.cq_size, .async = {events_}}, 0U, armed_);
  qp_ = create(qps_, Qp::Number{wire::Qpn{qpn}},
               Qp::Attributes{.pd = pds_.depend_on(pd),
                              .send_cq = cqs_.depend_on(cq_.handle()),
                              .recv_cq = cqs_.depend_on(cq_.handle()),
                              .cap = {128, 128, 4, 4, 64},
                              .async = {events_}});
  scheduler_.world().now = Time{1s};
  for (const ibv_qp_state step : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})
    if (step <= settings.state) move_to(step);
}

Node::~Node() = default;

void Node::move_to(ibv_qp_state state) {
  const ibv_qp_attr attr{.qp_state = state,
                         .path_mtu = IBV_MTU_256,
                         .rq_psn = settings_.first_psn,
                         .sq_psn = settings_.first_psn,
                         .dest_qp_num = qpn,
                         .qp_access_flags = settings_.access,
                         .max_rd_atomic = settings_.max_rd_atomic,
                         .max_dest_rd_atomic = settings_.max_dest_rd_atomic,
                         .min_rnr_timer = settings_.min_rnr_timer,
                         .timeout = settings_.timeout,
                         .retry_cnt = settings_.retry_cnt,
                         .rnr_retry = settings_.rnr_retry};
  scheduler_.modify(qp_, attr, {std::make_unique<Path>(*this)});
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
  mrs_.pool.destroy(mr_, [&](const Mr& mr) { scheduler_.world().mrs.evict(mr); });
}

void Node::post(Request request) {
  ibv_send_wr* refused = nullptr;
  ASSERT_EQ(qp_->post(request.get(), refused), 0);
  scheduler_.on_post_send(*qp_);
  run();
}

void Node::post_receive(std::vector<ibv_sge> sges, std::uint64_t id) {
  ibv_recv_wr request{id, nullptr, sges.data(), static_cast<int>(sges.size())};
  ibv_recv_wr* refused = nullptr;
  ASSERT_EQ(qp_->post(&request, refused), 0);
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
  for (const Carried& carried : burst) {
    const auto size = static_cast<std::uint32_t>(carried.payload.size());
    std::vector<std::byte> bytes(packet_size(carried.bth.opcode, size));
    std::ranges::copy(std::as_bytes(std::span{carried.payload}),
                      build(carried, size, bytes.data()).begin());
    wire::Packet parsed;
    ASSERT_TRUE(parse(bytes, parsed));
    scheduler_.deliver(parsed, origin);
  }
  run();
}

void Node::advance(Duration time) {
  scheduler_.world().now += time;
  run();
}

void Node::run() {
  do scheduler_.run();
  while (scheduler_.has_runnable() && link_room != 0);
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

testing::Matcher<Carried> answer(wire::Syndrome syndrome, std::uint32_t psn) {
  const auto syndrome_of = [](const Carried& one) { return one.aeth.syndrome; };
  return AllOf(packet(wire::Opcode::rc_acknowledge, psn),
               testing::ResultOf("syndrome", syndrome_of, syndrome));
}

void PrintTo(const Carried& packet, std::ostream* out) {
  *out << fmt::format("{{opcode {}, PSN {}, syndrome {}/{}, {} bytes}}",
                      static_cast<int>(packet.bth.opcode), packet.bth.psn.value(),
                      static_cast<int>(packet.aeth.syndrome.kind), packet.aeth.syndrome.value,
                      packet.payload.size());
}

}  // namespace verbena::test

// packet_cost verbena|floor
//
// Prints the nanoseconds that it takes to send a 4 KiB packet of a long RC WRITE, and those to
// receive and place one, on ports that cost nothing. One thread runs both ends in turn, and times
// each. The times include the post, the ACKs and the completion.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "device/qp_numbers.hpp"
#include "floor.hpp"
#include "free_port.hpp"
#include "link/ether/ether_link.hpp"
#include "progress/linux_platform.hpp"

namespace verbena::bench {
namespace {

constexpr std::uint32_t packets = 32;
struct alignas(4096) Message {
  std::array<std::byte, std::size_t{packets} * wire::max_mtu> bytes{};
};

wire::Gid address_of(unsigned end) {
  return wire::Gid::parse(fmt::format("198.18.0.{}", end + 1)).value();
}

// One lane on a free port, with one RC QP. It is built as the engine builds it, less the threads.
class Host {
 public:
  Host(fabric::Registry& registry, Cable& cable, unsigned end, Message& message)
      : end_{end},
        peers_{fabric::random_process_id(), registry, 1, true},
        lanes_{{objects_, {registry, peers_}, platform_}, wire_lane(cable)},
        numbers_{registry, lanes_} {
    const Handle<Pd> pd = Pd::create(objects_.pds).handle();
    const Range memory{reinterpret_cast<std::uintptr_t>(&message), sizeof message};
    key_ = static_cast<std::uint32_t>(
        create_with_key(objects_.mrs, objects_.keys, depend_on(objects_.pds, pd),
                        Mr::Attributes{memory, 0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE})
            ->key());
    cq_ = create(objects_.cqs, Cq::Attributes{1, {}}, objects_.limits, 0U);
    qp_ = create(objects_.qps, numbers_.allocate(0),
                 Qp::Attributes{.pd = depend_on(objects_.pds, pd),
                                .send_cq = depend_on(objects_.cqs, cq_.handle()),
                                .recv_cq = depend_on(objects_.cqs, cq_.handle()),
                                .cap = {1, 1, 1, 1},
                                .signal_all = true},
                 objects_.limits);
  }

  void connect(const Host& peer) {
    const wire::Route route{address_of(end_), address_of(peer.end_)};
    ibv_qp_attr attr{.qp_state = IBV_QPS_INIT,
                     .path_mtu = IBV_MTU_4096,
                     .dest_qp_num = static_cast<std::uint32_t>(peer.qp_->number()),
                     .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                     .timeout = 18,
                     .retry_cnt = 7};
    lanes_.front()->update([&](Scheduler& scheduler, Links& links) {
      scheduler.modify(qp_, attr);
      attr.qp_state = IBV_QPS_RTR;
      scheduler.modify(qp_, attr,
                       {links.open_network_path(route, peer.qp_->number()),
                        {Links::network_index, {.source = route.destination}}});
      attr.qp_state = IBV_QPS_RTS;
      scheduler.modify(qp_, attr);
    });
  }

  void write_to(const Host& peer) {
    ibv_sge sge{0, sizeof(Message), key_};
    ibv_send_wr request{
        .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .wr = {.rdma = {0, peer.key_}}};
    ibv_send_wr* refused = nullptr;
    if (lanes_.front()->post_send(*qp_, &request, refused, Posting::list) != 0)
      throw std::runtime_error{"the WRITE is refused"};
  }
  void run() { lanes_.front()->run(os::now()); }
  void complete() {
    run();
    ibv_wc completion{};
    if (cq_->poll(std::span{&completion, 1}) != 1 || completion.status != IBV_WC_SUCCESS)
      throw std::runtime_error{"the WRITE has not completed"};
  }

 private:
  std::vector<Lane::Wiring> wire_lane(Cable& cable) const {
    std::vector<Lane::Wiring> lanes(1);
    lanes.front().links.network = std::make_unique<ether::EtherLink>(
        ether::Identity{.address = {address_of(end_), 24}, .peer_mac = wire::Mac{}},
        std::make_shared<ether::SharedNic>(std::make_unique<FreePort>(cable, end_)), 0);
    return lanes;
  }

  const unsigned end_;
  LinuxPlatform platform_{{}};
  Objects objects_{Limits{}, 1};
  shm::PeerTable peers_;
  Lanes lanes_;
  QpNumbers numbers_;
  std::uint32_t key_ = 0;
  Ref<Cq> cq_;
  Ref<Qp> qp_;
};

// Prints the medians, which leave out the rounds that the host has interrupted.
void time_rounds(auto send, auto receive) {
  std::array<std::vector<Duration>, 2> times;
  for (int round = 0; round < 50'000; ++round) {
    const Time start = os::now();
    send();
    const Time sent = os::now();
    receive();
    times[1].push_back(os::now() - sent);
    times[0].push_back(sent - start);
  }
  for (std::vector<Duration>& one : times) {
    std::ranges::sort(one);
    fmt::print("{:.1f}\n", static_cast<double>(one[one.size() / 2] / 1ns) / packets);
  }
}

[[noreturn]] void run(bool is_floor) {
  static Message source;
  static Message target;
  std::ranges::generate(source.bytes, [count = 0]() mutable { return std::byte(count++ % 251); });
  Cable cable;
  fabric::Registry registry{fabric::Home{}};
  Host sender{registry, cable, 0, source};
  Host receiver{registry, cable, 1, target};
  if (is_floor) {
    FreePort one{cable, 0};
    FreePort other{cable, 1};
    time_rounds([&] { floor::send(one, source.bytes); },
                [&] { floor::receive(other, target.bytes); });
  } else {
    sender.connect(receiver);
    receiver.connect(sender);
    sender.write_to(receiver);
    receiver.run();
    time_rounds([&] { sender.complete(), sender.write_to(receiver); }, [&] { receiver.run(); });
  }
  if (source.bytes != target.bytes) throw std::runtime_error{"the data has not arrived"};
  // The hosts are not taken apart, which would need every object to be destroyed first.
  (void)std::fflush(stdout);
  std::_Exit(0);
}

}  // namespace
}  // namespace verbena::bench

int main(int argc, char** argv) try {
  verbena::bench::run(argc == 2 && std::string_view{argv[1]} == "floor");
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "packet_cost: %s\n", error.what());
  return 1;
}

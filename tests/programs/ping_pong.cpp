// ping_pong [PORT [SERVER]]
//
// A polled SEND ping-pong with another process or, if no port is given, between two QPs of this
// thread. It calls getppid between blocks of round trips, as a marker for strace. It prints how
// many times this thread has allocated memory after the first block.

#include <fmt/core.h>
#include <unistd.h>

#include <string_view>

#include "injector/injector.hpp"
#include "programs/side_channel.hpp"
#include "support/loopback.hpp"

namespace verbena::test {
namespace {

constexpr int blocks = 30;
constexpr int round_trips_in_a_block = 100;

int allocations = 0;

bool count_allocation(const char* step) {
  if (std::string_view{step}.find("alloc") != std::string_view::npos) ++allocations;
  return false;
}

struct Player {
  explicit Player(ibv_pd* pd) : end{pd}, ball{send(end.memory.sge(4096, 8))} {}

  void get_ready(const Address& peer) const {
    connect(end.qp.get(), connection_to(peer));
    for (int i = 0; i < 4; ++i) check(end.post_receive(), "ibv_post_recv");
  }

  void hit() {
    ibv_send_wr* bad = nullptr;
    check(ibv_post_send(end.qp.get(), ball.get(), &bad), "ibv_post_send");
  }

  void wait_for_the_ball() const {
    for (ibv_wc completion{}; completion.opcode != IBV_WC_RECV;) {
      completion = end.completion();
      if (completion.status != IBV_WC_SUCCESS) fail(EIO, "SEND");
    }
    check(end.post_receive(), "ibv_post_recv");
  }

  End end;
  Request ball;
};

template <class RoundTrip>
void play(RoundTrip round_trip) {
  for (int block = 0; block < blocks; ++block) {
    for (int i = 0; i < round_trips_in_a_block; ++i) round_trip();
    injector::set_judge(count_allocation);
    getppid();
  }
  injector::set_judge(nullptr);
  fmt::print("{} allocations\n", allocations);
}

void play_alone(ibv_pd* pd) {
  Player one{pd};
  Player other{pd};
  one.get_ready(address_of(other.end.qp.get()));
  other.get_ready(address_of(one.end.qp.get()));
  play([&] {
    one.hit();
    other.wait_for_the_ball();
    other.hit();
    one.wait_for_the_ball();
  });
}

void play_with_a_peer(ibv_pd* pd, std::uint16_t port, const std::string& server) {
  Player player{pd};
  SideChannel channel{server, port};
  player.get_ready(channel.swap(address_of(player.end.qp.get())));
  channel.meet();
  play([&] {
    if (!server.empty()) player.hit();
    player.wait_for_the_ball();
    if (server.empty()) player.hit();
  });
  channel.meet();
}

}  // namespace
}  // namespace verbena::test

int main(int argc, char** argv) try {
  using namespace verbena::test;
  const OpenDevice device;
  if (argc == 1)
    play_alone(device.pd.get());
  else
    play_with_a_peer(device.pd.get(), static_cast<std::uint16_t>(std::stoi(argv[1])),
                     argc > 2 ? argv[2] : "");
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "ping_pong: %s\n", error.what());
  return 1;
}

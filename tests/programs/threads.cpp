// A correct multithreaded program, in which sanitizers must report nothing. Each thread opens the
// device for itself, connects through librdmacm, and reuses its buffers as completions allow.

#include <cstdio>
#include <future>
#include <numeric>

#include "support/cm.hpp"
#include "support/loopback.hpp"

namespace verbena::test {
namespace {

constexpr std::size_t length = 9000;

void expect(bool condition) {
  if (!condition) fail(EIO, "a transfer");
}

void by_hand() {
  Loopback pair;
  for (int round = 0; round < 200; ++round) {
    std::iota(pair.client.memory.bytes.data(), &pair.client.memory.bytes[length], round);
    check(pair.server.post_receive(length), "ibv_post_recv");
    expect(pair.client.run(send(pair.client.memory.sge(0, length))).status == IBV_WC_SUCCESS);
    expect(pair.server.completion().byte_len == length);
    expect(pair.client.memory.bytes == pair.server.memory.bytes);
  }
}

void through_the_cm() {
  const CmChannel channel;
  const CmId listener{channel};
  listener.listen({"127.0.0.1", 0});
  CmId client{channel};
  client.resolve(channel, {"127.0.0.1", listener.port()});
  check(cm_errno(rdma_connect(client.get(), nullptr)), "rdma_connect");
  CmId server{channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id};
  server.create_qp();
  check(cm_errno(rdma_accept(server.get(), nullptr)), "rdma_accept");
  for (int end = 0; end < 2; ++end) channel.expect(RDMA_CM_EVENT_ESTABLISHED);

  for (int round = 0; round < 200; ++round) {
    std::iota(server.memory().bytes.data(), &server.memory().bytes[length], round);
    client.run(read(client.memory().sge(0, length), server.remote()));
    expect(client.memory().bytes == server.memory().bytes);
  }
}

}  // namespace
}  // namespace verbena::test

int main() {
  try {
    const verbena::test::CmChannel first;  // librdmacm's start-up has races, so run it first.
    std::vector<std::future<void>> threads;
    for (const auto work : {verbena::test::by_hand, verbena::test::through_the_cm})
      for (int i = 0; i < 3; ++i) threads.push_back(std::async(std::launch::async, work));
    for (auto& thread : threads) thread.get();
    return 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "threads: %s\n", error.what());
    return 1;
  }
}

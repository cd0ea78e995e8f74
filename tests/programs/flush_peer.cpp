// flush_peer PORT [SERVER]
//
// Each side sends the other an atomic write and two FLUSHes, and the client then a FLUSH that must
// be refused. It runs on any device that has both operations, and needs rdma-core 45.

#include <cstdio>
#include <stdexcept>

#include "base/newer_verbs.hpp"
#include "side_channel.hpp"
#include "support/loopback.hpp"

namespace {

using namespace verbena;
using namespace verbena::test;

void expect(bool condition, const char* what) {
  if (!condition) throw std::runtime_error{what};
}

ibv_wc flush(const End& end, const Flush& request) {
  check(post_flush(end.qp.get(), request), "ibv_wr_flush");
  return end.completion();
}

void run(SideChannel channel, bool is_client) {
  const OpenDevice device;
  End end{device.pd.get()};
  end.qp = create_flushing_qp(device.pd.get(), end.cq.get());
  const Region target{device.pd.get(), 8, all_access | newer::access_flush_global};
  ibv_qp_attr attr = connection_to(channel.swap(address_of(end.qp.get())));
  attr.qp_access_flags |= newer::access_flush;
  connect(end.qp.get(), attr);
  const Remote peer = channel.swap(Remote{target.address(), target.mr->rkey});

  std::ranges::copy(pattern(8), end.memory.bytes.begin());
  check(
      post_extended(end.qp.get(), Request{IBV_WR_ATOMIC_WRITE, {end.memory.sge(0, 8)}, peer}.get()),
      "ibv_wr_atomic_write");
  expect(end.completion().status == IBV_WC_SUCCESS, "the atomic write has failed");
  for (const Flush& request : {Flush{peer.rkey, peer.address, 8},
                               Flush{peer.rkey, 0, 12345, Flush::global, Flush::whole_mr}}) {
    const ibv_wc completion = flush(end, request);
    expect(completion.status == IBV_WC_SUCCESS && completion.opcode == newer::wc_flush,
           "a FLUSH has failed");
  }
  channel.meet();
  expect(target.bytes == pattern(8), "the atomic write has not arrived");

  if (is_client)
    expect(
        flush(end, {peer.rkey, peer.address, 8, Flush::persistent}).status == IBV_WC_REM_ACCESS_ERR,
        "memory that is not persistent has been flushed as such");
  channel.meet();
}

}  // namespace

int main(int argc, char** argv) try {
  expect(argc >= 2, "give a port");
  run({argc > 2 ? argv[2] : "", static_cast<std::uint16_t>(std::stoi(argv[1]))}, argc > 2);
  std::puts("all is as it should be");
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "flush_peer: %s\n", error.what());
  return 1;
}

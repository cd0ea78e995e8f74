// Short exchanges between two QPs of one process, for --trace:  trace_samples NAME

#include <cstdio>
#include <map>
#include <string>

#include "support/loopback.hpp"

namespace {

using namespace verbena::test;

void one_write(Loopback& pair) {
  pair.client.run(write(pair.client.memory.sge(0, 64), pair.server.remote()).id(7));
}

void long_read(Loopback& pair) {
  pair.client.run(read(pair.client.memory.sge(0, 10'000), pair.server.remote()).id(7));
}

// The receive is posted only after the SEND has been refused.
void rnr_retry(Loopback& pair) {
  ibv_qp_attr attr{.min_rnr_timer = 28};  // 164 ms
  check(ibv_modify_qp(pair.server.qp.get(), &attr, IBV_QP_MIN_RNR_TIMER), "ibv_modify_qp");
  pair.client.post(send(pair.client.memory.sge(0, 64)).id(7));
  // The ACK for this WRITE comes behind the SEND, on the same ring.
  pair.server.run(write(pair.server.memory.sge(0, 0), {}).id(8));
  pair.server.post_receive(64, 9);
  pair.client.completion();
}

// The SEND finds no receive, so it is still outstanding when its QP is destroyed.
void destroy_in_flight(Loopback& pair) {
  pair.client.post(send(pair.client.memory.sge(0, 64)).id(7));
  pair.client.qp.reset();
}

void write_to_a_destroyed_qp(Loopback& pair) {
  pair.server.qp.reset();
  one_write(pair);
}

void many_writes(Loopback& pair) {
  for (int count = 0; count < 20'000; ++count) one_write(pair);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(Loopback&)> samples{{"write", one_write},
                                                           {"read", long_read},
                                                           {"rnr", rnr_retry},
                                                           {"destroy", destroy_in_flight},
                                                           {"gone", write_to_a_destroyed_qp},
                                                           {"flood", many_writes}};
  Loopback pair;
  samples.at(argc == 2 ? argv[1] : "")(pair);
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "trace_samples: %s\n", error.what());
  return 1;
}

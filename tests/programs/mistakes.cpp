// Makes a typical beginner's mistake with verbs, to test what --log says:  mistakes NAME

#include <cstdio>
#include <map>
#include <string>

#include "support/events.hpp"
#include "support/loopback.hpp"

namespace {

using namespace verbena::test;

void connect_with(Loopback& pair, int mask, void (*change)(ibv_qp_attr&)) {
  const End end{pair.pd.get()};
  ibv_qp_attr attr = connection_to(address_of(end.qp.get()));
  change(attr);
  move_to(end.qp.get(), IBV_QPS_INIT, attr, to_init);
  move_to(end.qp.get(), IBV_QPS_RTR, attr, mask);
}

void as_it_is(ibv_qp_attr& /*attr*/) {}

void write_to(Loopback& pair, Remote target) {
  pair.client.run(write(pair.client.memory.sge(0, 200), target).id(7));
}

void read_only_target(Loopback& pair) {
  const Region region{pair.pd.get(), 4096, IBV_ACCESS_REMOTE_READ};
  write_to(pair, {region.address(), region.mr->rkey});
}

void past_the_end(Loopback& pair) {
  const Region region{pair.pd.get(), 4096};
  write_to(pair, {region.address(4000), region.mr->rkey});
}

void short_receive(Loopback& pair) {
  pair.server.post_receive(8, 5);
  pair.client.run(send(pair.client.memory.sge(0, 9)));
}

void overrun(Loopback& pair) {
  const End sender{pair.pd.get()};
  const End receiver{pair.pd.get(), 1};
  connect(sender, receiver);
  for (int message = 0; message < 2; ++message) {
    receiver.post_receive();
    sender.post(send(sender.memory.sge(0, 8)));
  }
  while (next_async_event(pair.context.get()).event_type != IBV_EVENT_QP_FATAL) continue;
}

void flood(Loopback& pair) {
  for (int post = 0; post < 100'000; ++post) pair.server.post_receive();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(Loopback&)> samples{
      {"none", [](Loopback& pair) { write_to(pair, pair.server.remote()); }},
      {"no_grh",
       [](Loopback& pair) {
         connect_with(pair, to_rtr, [](ibv_qp_attr& attr) { attr.ah_attr.is_global = 0; });
       }},
      {"other_host",
       [](Loopback& pair) {
         connect_with(pair, to_rtr, [](ibv_qp_attr& attr) {
           attr.ah_attr.grh.dgid = {{0x20, 0x01, 0x0d, 0xb8}};
         });
       }},
      {"short_mask",
       [](Loopback& pair) {
         connect_with(pair, to_rtr & ~(IBV_QP_PATH_MTU | IBV_QP_DEST_QPN), as_it_is);
       }},
      {"long_mask", [](Loopback& pair) { connect_with(pair, to_rtr | IBV_QP_SQ_PSN, as_it_is); }},
      {"skipped_state", [](Loopback& pair) { move_to(End{pair.pd.get()}.qp.get(), IBV_QPS_RTS); }},
      {"early_send", [](Loopback& pair) { End{pair.pd.get()}.post(send({}).id(7)); }},
      {"wrong_lkey",
       [](Loopback& pair) {
         pair.client.run(send({pair.client.memory.address(), 8, 0}).id(7));
       }},
      {"busy_pd", [](Loopback& pair) { ibv_dealloc_pd(pair.pd.get()); }},
      {"read_only_target", read_only_target},
      {"past_the_end", past_the_end},
      {"short_receive", short_receive},
      {"overrun", overrun},
      {"flood", flood}};
  Loopback pair;
  samples.at(argc == 2 ? argv[1] : "")(pair);
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "mistakes: %s\n", error.what());
  return 1;
}

// A faulty program for each of the checker's reports:  misuse NAME
// The comment "here" marks each line that a report must point at.

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdio>
#include <map>
#include <string>

#include "support/loopback.hpp"

namespace {

using namespace verbena::test;

ibv_mr* map_and_register(ibv_pd* pd) {
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return ibv_reg_mr(pd, page, 4096, all_access);
}

ibv_sge all_of(const ibv_mr* mr) {
  return {reinterpret_cast<std::uintptr_t>(mr->addr), 4096, mr->lkey};
}

void receive_into(const End& end, ibv_sge sge) {
  ibv_recv_wr request{7, nullptr, &sge, 1};
  ibv_recv_wr* bad = nullptr;
  ibv_post_recv(end.qp.get(), &request, &bad);
}

void use_after_destroy(Loopback& pair) {
  ibv_cq* cq = ibv_create_cq(pair.context.get(), 4, nullptr, nullptr, 0);  // here
  ibv_destroy_cq(cq);                                                      // here
  ibv_wc completion{};
  ibv_poll_cq(cq, 1, &completion);  // here
}

void use_after_close(Loopback& /*pair*/) {
  ibv_context* context = open_device().release();
  ibv_pd* pd = ibv_alloc_pd(context);  // here
  ibv_close_device(context);           // here
  ibv_alloc_mw(pd, IBV_MW_TYPE_1);     // here
}

void destroyed_address(Loopback& pair) {
  const End end{pair.pd.get(), 4, IBV_QPT_UD};
  connect(end.qp.get(), connection_to({}));
  const ibv_ah* ah = create_ah(pair.pd.get(), address_of(end.qp.get()).gid).get();  // here
  post_extended(end.qp.get(), send({}).to(const_cast<ibv_ah*>(ah), 2, 0).get());    // here
}

void double_destroy(Loopback& pair) {
  ibv_pd* pd = ibv_alloc_pd(pair.context.get());  // here
  ibv_dealloc_pd(pd);                             // here
  ibv_dealloc_pd(pd);                             // here
}

void stale_lkey(Loopback& pair) {
  ibv_mr* mr = map_and_register(pair.pd.get());  // here
  const ibv_sge sge = all_of(mr);
  ibv_dereg_mr(mr);                                   // here
  pair.client.run(write(sge, pair.server.remote()));  // here
}

void stale_rkey(Loopback& pair) {
  ibv_mr* mr = map_and_register(pair.pd.get());  // here
  const Remote remote{all_of(mr).addr, mr->rkey};
  ibv_dereg_mr(mr);  // here
  pair.client.run(write(pair.client.memory.sge(0, 8), remote));
}

void refused_rkey(Loopback& pair) {
  pair.client.run(write(pair.client.memory.sge(0, 8), {0, 1}));  // here
}

void mr_in_use(Loopback& pair) {
  ibv_mr* mr = map_and_register(pair.pd.get());  // here
  receive_into(pair.server, all_of(mr));         // here
  ibv_dereg_mr(mr);                              // here
}

void unmapped_memory(Loopback& pair) {
  const Owned<ibv_mr> mr{map_and_register(pair.pd.get())};  // here
  receive_into(pair.server, all_of(mr.get()));              // here
  munmap(mr->addr, mr->length);                             // here
  pair.client.run(send(pair.client.memory.sge(0, 8)));
}

// The C library's own munmap bypasses the shim, so the report comes only with the completion.
void memory_unmapped_unseen(Loopback& pair) {
  const Owned<ibv_mr> mr{map_and_register(pair.pd.get())};
  receive_into(pair.server, all_of(mr.get()));  // here
  pair.client.run(send(pair.client.memory.sge(0, 8)));
  void* const own_munmap = dlsym(dlopen("libc.so.6", RTLD_NOW), "munmap");
  reinterpret_cast<decltype(&munmap)>(own_munmap)(mr->addr, mr->length);
  pair.server.completion();
}

// A block this large is unmapped by the C library when it is freed.
void freed_memory(Loopback& pair) {
  Region region{pair.pd.get(), 64 << 20};
  receive_into(pair.server, region.sge(1 << 20, 8));  // here
  region.bytes = Image{};                             // here
  pair.client.run(send(pair.client.memory.sge(0, 8)));
  pair.server.completion();
}

void freed_small_block(Loopback& pair) {
  Region region{pair.pd.get(), 64};
  receive_into(pair.server, region.sge(0, 8));  // here
  region.bytes = Image{};                       // here
}

void send_buffer_changed(Loopback& pair) {
  pair.client.post(write(pair.client.memory.sge(0, 8), pair.server.remote()));  // here
  ++pair.client.memory.bytes[3];
  pair.client.completion();  // here
}

// The SEND is refused until the receive is posted, so it cannot be acknowledged before the change.
void unsignaled_buffer_changed(Loopback& pair) {
  pair.client.post(send(pair.client.memory.sge(0, 8)).flags(0));  // here
  ++pair.client.memory.bytes[3];
  pair.server.post_receive();
  pair.server.completion();
  pair.client.run(write({}, {}));
}

// Each message is received, so its slot is free again on verbena. The queue has 64 slots.
void send_and_receive(const Loopback& pair, int count, unsigned flags) {
  for (int sent = 0; sent < count; ++sent) {
    pair.server.post_receive();
    while (pair.client.post(send({}).flags(flags)) == ENOMEM) continue;
    pair.server.completion();
  }
}

void never_signaled(Loopback& pair) {
  send_and_receive(pair, 64, 0);
  send_and_receive(pair, 200, 0);  // here
}

void never_polled(Loopback& pair) {
  send_and_receive(pair, 64, IBV_SEND_SIGNALED);
  send_and_receive(pair, 8, IBV_SEND_SIGNALED);  // here
}

void attached_qp(Loopback& pair) {
  End end{pair.pd.get(), 4, IBV_QPT_UD};
  const ibv_gid group{{0xff, 0x0e, 0, 1}};
  ibv_attach_mcast(end.qp.get(), &group, 0);  // here
  ibv_destroy_qp(end.qp.get());               // here
  ibv_detach_mcast(end.qp.get(), &group, 0);
}

void unacknowledged_events(Loopback& pair) {
  ibv_req_notify_cq(pair.client.cq.get(), 0);
  pair.client.run(write(pair.client.memory.sge(0, 8), pair.server.remote()));
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  ibv_get_cq_event(pair.client.channel.get(), &cq, &context);
  pair.client.qp.reset();
  ibv_destroy_cq(pair.client.cq.release());  // here
}

void has_dependents(Loopback& pair) {
  ibv_destroy_cq(pair.client.cq.get());  // here
}

void bound_window(Loopback& pair) {
  const Region region{pair.pd.get(), 8, IBV_ACCESS_MW_BIND};
  const Owned<ibv_mw> window{ibv_alloc_mw(pair.pd.get(), IBV_MW_TYPE_1)};  // here
  ibv_mw_bind bind{.bind_info = {region.mr.get(), region.address(), 8}};
  ibv_bind_mw(pair.client.qp.get(), window.get(), &bind);
  ibv_dereg_mr(region.mr.get());  // here
}

void alive_at_exit(Loopback& /*pair*/) {
  ibv_alloc_pd(open_device().release());  // here
}

// Correct code that resembles some of the mistakes above. The checker must not report it.
void none(Loopback& pair) {
  for (int round = 0; round < 3; ++round) {
    send_and_receive(pair, 63, 0);
    pair.client.run(write({}, {}));
  }

  // The peer has the message, though the sender may not have seen the ACK yet.
  pair.server.post_receive();
  pair.client.post(send(pair.client.memory.sge(0, 8)).flags(0));
  pair.server.completion();
  ++pair.client.memory.bytes[3];
  pair.client.post(read(pair.client.memory.sge(0, 8), pair.server.remote()).flags(0));
  pair.client.run(write(pair.client.memory.sge(0, 8), pair.server.remote(8))
                      .flags(IBV_SEND_SIGNALED | IBV_SEND_FENCE));

  ibv_recv_wr circle{.next = &circle};
  ibv_recv_wr* bad = nullptr;
  if (ibv_post_recv(pair.client.qp.get(), &circle, &bad) != ENOMEM) fail(EINVAL, "a circle");
  const Owned<ibv_mr> null{ibv_alloc_null_mr(pair.pd.get())};
  pair.client.run(write({0, 8, null->lkey}, pair.server.remote()));

  const Owned<ibv_mr> mr{map_and_register(pair.pd.get())};
  pair.client.post(write(all_of(mr.get()), pair.server.remote()).flags(0));
  pair.client.post(write(pair.client.memory.sge(0, 8), pair.server.remote())
                       .flags(IBV_SEND_SIGNALED | IBV_SEND_INLINE));
  ++pair.client.memory.bytes[3];
  pair.client.completion();
  pair.client.post(Request{IBV_WR_TSO, {all_of(mr.get())}});  // Refused.
  receive_into(pair.server, all_of(mr.get()));
  move_to(pair.server.qp.get(), IBV_QPS_ERR);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(Loopback&)> samples{
      {"use_after_destroy", use_after_destroy},
      {"use_after_close", use_after_close},
      {"destroyed_address", destroyed_address},
      {"double_destroy", double_destroy},
      {"stale_lkey", stale_lkey},
      {"stale_rkey", stale_rkey},
      {"refused_rkey", refused_rkey},
      {"mr_in_use", mr_in_use},
      {"unmapped_memory", unmapped_memory},
      {"memory_unmapped_unseen", memory_unmapped_unseen},
      {"freed_memory", freed_memory},
      {"send_buffer_changed", send_buffer_changed},
      {"freed_small_block", freed_small_block},
      {"unsignaled_buffer_changed", unsignaled_buffer_changed},
      {"never_signaled", never_signaled},
      {"never_polled", never_polled},
      {"attached_qp", attached_qp},
      {"unacknowledged_events", unacknowledged_events},
      {"has_dependents", has_dependents},
      {"bound_window", bound_window},
      {"alive_at_exit", alive_at_exit},
      {"none", none}};
  Loopback pair;
  samples.at(argc == 2 ? argv[1] : "")(pair);
  std::puts("the program goes on");
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "misuse: %s\n", error.what());
  return 1;
}

#pragma once

#include "support/request.hpp"
#include "support/verbs.hpp"

namespace verbena::test {

// One end of a connection, with a CQ, a channel and some memory of its own.
struct End {
  explicit End(ibv_pd* pd, int cq_size = 256, ibv_qp_type type = IBV_QPT_RC, ibv_srq* srq = nullptr)
      : channel{own(ibv_create_comp_channel(pd->context), "ibv_create_comp_channel")},
        cq{own(ibv_create_cq(pd->context, cq_size, this, channel.get(), 0), "ibv_create_cq")},
        memory{pd, 64 << 10},
        qp{create_qp(qp_request(pd, cq.get(), type, srq))} {}

  Remote remote(std::size_t offset = 0) const { return {memory.address(offset), memory.mr->rkey}; }

  // Both return the verb's errno.
  int post(Request request) const {
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(qp.get(), request.get(), &bad);
  }
  int post_receive(std::size_t length = 4096, std::uint64_t id = 0) const {
    ibv_sge sge = memory.sge(0, length);
    ibv_recv_wr request{id, nullptr, &sge, 1};
    ibv_recv_wr* bad = nullptr;
    return ibv_post_recv(qp.get(), &request, &bad);
  }

  ibv_wc completion() const { return next_completion(cq.get()); }
  ibv_wc run(Request request) const {
    check(post(std::move(request)), "ibv_post_send");
    return completion();
  }

  ibv_qp_attr attr() const { return query(qp.get()); }

  Owned<ibv_comp_channel> channel;
  Owned<ibv_cq> cq;
  Region memory;
  Owned<ibv_qp> qp;
};

inline void connect(const End& one, const End& other) {
  connect(one.qp.get(), connection_to(address_of(other.qp.get())));
  connect(other.qp.get(), connection_to(address_of(one.qp.get())));
}

struct OpenDevice {
  Owned<ibv_context> context = open_device();
  Owned<ibv_pd> pd = own(ibv_alloc_pd(context.get()), "ibv_alloc_pd");
};

// Two RC QPs of this process, connected to each other.
struct Loopback : OpenDevice {
  Loopback() { connect(client, server); }

  End client{pd.get()};
  End server{pd.get()};
};

}  // namespace verbena::test

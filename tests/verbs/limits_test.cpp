// These tests query the device for its limits, so they run both with and without --limits.

#include <sys/mman.h>

#include <fstream>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

struct Limit : DeviceTest {
  Limit() {
    check(ibv_query_device(context.get(), &device), "ibv_query_device");
    check(ibv_query_port(context.get(), 1, &port), "ibv_query_port");
  }

  // `create` must succeed `count` times, and then fail with ENOMEM until an object is destroyed.
  template <class Create>
  static void expect_room_for(int count, Create create) {
    std::vector<Owned<std::remove_pointer_t<decltype(create())>>> objects;
    objects.reserve(count);
    for (int i = 0; i < count; ++i) objects.push_back(own(create(), "create"));
    EXPECT_EQ(errno_of(create()), ENOMEM);
    objects.pop_back();
    EXPECT_EQ(errno_of(create()), 0);
  }

  ibv_qp_init_attr_ex small_qp(ibv_qp_type type = IBV_QPT_RC) const {
    ibv_qp_init_attr_ex request = qp_request(pd.get(), cq.get(), type);
    request.cap = {1, 1, 1, 1};
    return request;
  }

  static std::size_t resident_bytes() {
    std::size_t pages = 0;
    std::ifstream{"/proc/self/statm"} >> pages >> pages;
    return pages * getpagesize();
  }

  ibv_device_attr device{};
  ibv_port_attr port{};
  Owned<ibv_cq> cq = own(ibv_create_cq(context.get(), 2, nullptr, nullptr, 0), "ibv_create_cq");
};

// Reaching the default limits takes seconds and gigabytes, so a system test runs these tests.
using AtTheLimit = Limit;

TEST_F(AtTheLimit, Qps) {
  ibv_qp_init_attr_ex request = small_qp();
  expect_room_for(device.max_qp, [&] { return ibv_create_qp_ex(context.get(), &request); });
}

TEST_F(AtTheLimit, Mrs) {
  std::uint64_t word = 0;
  expect_room_for(device.max_mr, [&] { return ibv_reg_mr(pd.get(), &word, sizeof word, 0); });
}

TEST_F(AtTheLimit, OfTheOtherKinds) {
  expect_room_for(device.max_pd - 1, [&] { return ibv_alloc_pd(context.get()); });
  expect_room_for(device.max_cq - 1,
                  [&] { return ibv_create_cq(context.get(), 1, nullptr, nullptr, 0); });
  expect_room_for(device.max_mw, [&] { return ibv_alloc_mw(pd.get(), IBV_MW_TYPE_2); });
  ibv_srq_init_attr of_srq{.attr = {1, 1}};
  expect_room_for(device.max_srq, [&] { return ibv_create_srq(pd.get(), &of_srq); });
  ibv_ah_attr address = connection_to(address_of(create_qp(small_qp()).get())).ah_attr;
  expect_room_for(device.max_ah, [&] { return ibv_create_ah(pd.get(), &address); });
}

TEST_F(AtTheLimit, GroupsAndTheirMembers) {
  // Closing the device detaches and destroys these QPs.
  const auto new_qp = [&] { return create_qp(small_qp(IBV_QPT_UD)).release(); };
  ibv_qp* first = new_qp();
  const auto attach = [&](ibv_qp* qp, int number) {
    ibv_gid group{{0xff, 0x0e}};
    group.global.interface_id = std::uint64_t{first->qp_num} << 32 | number;
    return ibv_attach_mcast(qp, &group, 0);
  };
  for (int i = 0; i < device.max_mcast_grp; ++i) ASSERT_EQ(attach(first, i), 0);
  EXPECT_EQ(attach(first, device.max_mcast_grp), ENOMEM);
  for (int i = 1; i < device.max_mcast_qp_attach; ++i) ASSERT_EQ(attach(new_qp(), 0), 0);
  EXPECT_EQ(attach(new_qp(), 0), ENOMEM);
}

TEST_F(Limit, AQueueGetsExactlyTheLimitAndNotOneMore) {
  for (const auto& [field, limit] : {std::pair{&ibv_qp_cap::max_send_wr, device.max_qp_wr},
                                     {&ibv_qp_cap::max_recv_wr, device.max_qp_wr},
                                     {&ibv_qp_cap::max_send_sge, device.max_sge},
                                     {&ibv_qp_cap::max_recv_sge, device.max_sge}}) {
    ibv_qp_init_attr_ex request = small_qp();
    request.cap.*field = limit;
    EXPECT_EQ(errno_of(ibv_create_qp_ex(context.get(), &request)), 0);
    EXPECT_EQ(request.cap.*field, limit);
    request.cap.*field = limit + 1;
    EXPECT_EQ(errno_of(ibv_create_qp_ex(context.get(), &request)), EINVAL);
  }

  const auto srq = create_srq(pd.get(), device.max_srq_wr);
  for (int i = 0; i < device.max_srq_wr; ++i) ASSERT_EQ(post_receive(srq.get(), {}), 0);
  EXPECT_EQ(post_receive(srq.get(), {}), ENOMEM);
  for (ibv_srq_init_attr request : {ibv_srq_init_attr{.attr = {device.max_srq_wr + 1U, 1}},
                                    ibv_srq_init_attr{.attr = {1, device.max_srq_sge + 1U}}})
    EXPECT_EQ(errno_of(ibv_create_srq(pd.get(), &request)), EINVAL);

  ASSERT_EQ(ibv_resize_cq(cq.get(), device.max_cqe), 0);
  EXPECT_EQ(cq->cqe, device.max_cqe);
  EXPECT_EQ(ibv_resize_cq(cq.get(), device.max_cqe + 1), EINVAL);
}

TEST_F(Limit, OfOutstandingReads) {
  const auto qp = create_qp(small_qp());
  ibv_qp_attr attr = connection_to(address_of(qp.get()));
  ASSERT_EQ(move_to(qp.get(), IBV_QPS_INIT, attr, to_init), 0);
  attr.max_dest_rd_atomic = static_cast<std::uint8_t>(device.max_qp_rd_atom + 1);
  EXPECT_EQ(move_to(qp.get(), IBV_QPS_RTR, attr, to_rtr), EINVAL);
  --attr.max_dest_rd_atomic;
  EXPECT_EQ(move_to(qp.get(), IBV_QPS_RTR, attr, to_rtr), 0);
}

TEST_F(AtTheLimit, TheLargestMessageArrivesAndOneByteMoreIsRefused) {
  // Every source page but the last stays mapped to the kernel's shared zero page.
  const std::size_t size = port.max_msg_sz;
  auto* bytes =
      static_cast<std::uint8_t*>(mmap(nullptr, 2 * size, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  const auto address = reinterpret_cast<std::uintptr_t>(bytes);
  bytes[size - 1] = 7;
  {
    const auto from = own(ibv_reg_mr(pd.get(), bytes, size + 1, 0), "ibv_reg_mr");
    const auto to = own(ibv_reg_mr(pd.get(), bytes + size, size, all_access), "ibv_reg_mr");
    const auto qp = create_qp(small_qp());
    ibv_qp_attr attr = connection_to(address_of(qp.get()));
    attr.max_rd_atomic = attr.max_dest_rd_atomic = 0;
    connect(qp.get(), attr);
    const auto post = [&](std::size_t length) {
      const ibv_sge all{address, static_cast<std::uint32_t>(length), from->lkey};
      return post_extended(qp.get(), write(all, {address + size, to->rkey}).get());
    };
    EXPECT_EQ(post(size + 1), EINVAL);
    ASSERT_EQ(post(size), 0);
    EXPECT_THAT(next_completion(cq.get()), completed(0));
    EXPECT_EQ(bytes[2 * size - 1], 7);
  }
  munmap(bytes, 2 * size);
}

TEST_F(AtTheLimit, TheLargestQueuesTakeLittleMemoryUnderALightLoad) {
  const std::size_t before = resident_bytes();
  ASSERT_EQ(ibv_resize_cq(cq.get(), device.max_cqe), 0);
  ibv_qp_init_attr_ex request = small_qp();
  const auto wr = static_cast<std::uint32_t>(device.max_qp_wr);
  const auto sge = static_cast<std::uint32_t>(device.max_sge);
  request.cap = {wr, wr, sge, sge};
  const auto qp = create_qp(request);
  ASSERT_EQ(move_to(qp.get(), IBV_QPS_INIT, {.port_num = 1}, to_init), 0);
  ASSERT_EQ(move_to(qp.get(), IBV_QPS_ERR), 0);
  Request flushed{IBV_WR_SEND, {ibv_sge{}}};
  for (int i = 0; i < 500'000; ++i) {
    ASSERT_EQ(post_extended(qp.get(), flushed.get()), 0);
    next_completion(cq.get());
  }
  EXPECT_LT(resident_bytes(), before + (16 << 20)) << "the queues hold over 250 MiB";
}

}  // namespace
}  // namespace verbena::test

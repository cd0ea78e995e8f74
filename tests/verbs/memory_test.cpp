#include <sys/mman.h>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

using Memory = LoopbackTest;

TEST_F(Memory, APdWithDependentsIsBusyAndKeepsWorking) {
  EXPECT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  const Region another{pd.get(), 8};
  EXPECT_THAT(client.run(write(another.sge(0, 8), server.remote())), completed(0));
}

TEST_F(Memory, RegistrationRefusesHolesAndRightsThatTheMappingLacks) {
  constexpr std::size_t page = 4096;
  auto* pages =
      static_cast<char*>(mmap(nullptr, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  munmap(pages + page, page);
  EXPECT_EQ(errno_of(ibv_reg_mr(pd.get(), pages, 3 * page, 0)), EFAULT);
  EXPECT_EQ(errno_of(ibv_reg_mr(pd.get(), pages, page, IBV_ACCESS_REMOTE_READ)), 0);
  EXPECT_EQ(errno_of(ibv_reg_mr(pd.get(), pages, page, IBV_ACCESS_LOCAL_WRITE)), EFAULT);
  EXPECT_EQ(errno_of(ibv_reg_mr(pd.get(), pages, page, IBV_ACCESS_REMOTE_WRITE)), EINVAL);
  EXPECT_EQ(errno_of(ibv_reg_mr(pd.get(), pages, ~0UL, 0)), EINVAL);
  munmap(pages, page);
  munmap(pages + 2 * page, page);
}

TEST_F(Memory, RequestsUseTheIovaOrAnOffsetIfTheMrSaysSo) {
  Image bytes(16);
  const std::uint64_t iova = (1ULL << 60) + reinterpret_cast<std::uintptr_t>(bytes.data()) % 4096;
  const auto moved = own(ibv_reg_mr_iova(pd.get(), bytes.data(), 16, iova, all_access), "reg");
  const auto zero_based =
      own(ibv_reg_mr(pd.get(), bytes.data(), 16, all_access | IBV_ACCESS_ZERO_BASED), "reg");
  client.memory.bytes[0] = 7;
  ASSERT_THAT(client.run(write(client.memory.sge(0, 1), {iova + 3, moved->rkey})), completed(0));
  ASSERT_THAT(client.run(write(client.memory.sge(0, 1), {5, zero_based->rkey})), completed(0));
  EXPECT_EQ(bytes, (Image{0, 0, 0, 7, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}));
}

TEST_F(Memory, ReregMovesAKeyThatIsInUseAndARefusedOneChangesNothing) {
  const Region first{pd.get(), 8};
  Image second(8);
  ibv_mr* mr = first.mr.get();
  const std::uint32_t rkey = mr->rkey;
  client.memory.bytes[0] = 7;
  EXPECT_EQ(
      ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, IBV_ACCESS_REMOTE_WRITE),
      IBV_REREG_MR_ERR_CMD);
  ASSERT_THAT(client.run(write(client.memory.sge(0, 1), {first.address(), rkey})), completed(0));

  ASSERT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, second.data(), 8, 0), 0);
  const Remote moved{reinterpret_cast<std::uintptr_t>(second.data()), rkey};
  ASSERT_THAT(client.run(write(client.memory.sge(0, 1), moved)), completed(0));
  EXPECT_EQ(second[0], 7);

  auto other = own(ibv_alloc_pd(context.get()), "ibv_alloc_pd");
  ASSERT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other.get(), nullptr, 0, 0), 0);
  EXPECT_EQ(ibv_dealloc_pd(other.get()), EBUSY);
  EXPECT_THAT(client.run(write(client.memory.sge(0, 1), moved)),
              completed(0, IBV_WC_REM_ACCESS_ERR));
  ASSERT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pd.get(), nullptr, 0, 0), 0);
  EXPECT_EQ(ibv_dealloc_pd(other.release()), 0);
}

TEST_F(Memory, DeviceMemoryIsScarceAndServesAsAZeroBasedRegion) {
  ibv_device_attr_ex device{};
  ASSERT_EQ(ibv_query_device_ex(context.get(), nullptr, &device), 0);
  ibv_alloc_dm_attr all{device.max_dm_size};
  ibv_alloc_dm_attr more{1};
  auto dm = own(ibv_alloc_dm(context.get(), &all), "ibv_alloc_dm");
  EXPECT_EQ(errno_of(ibv_alloc_dm(context.get(), &more)), ENOMEM);
  EXPECT_EQ(errno_of(ibv_reg_dm_mr(pd.get(), dm.get(), 8, 8, all_access)), EINVAL);

  auto mr = own(ibv_reg_dm_mr(pd.get(), dm.get(), 8, 8, all_access | IBV_ACCESS_ZERO_BASED), "reg");
  ASSERT_THAT(client.run(fetch_add(client.memory.sge(0, 8), {0, mr->rkey}, 5)), completed(0));
  std::uint64_t word = 0;
  EXPECT_EQ(ibv_memcpy_from_dm(&word, dm.get(), 8, 8), 0);
  EXPECT_EQ(word, 5);
  EXPECT_EQ(ibv_memcpy_from_dm(&word, dm.get(), 2, 4), EINVAL);
  EXPECT_EQ(ibv_memcpy_to_dm(dm.get(), all.length - 4, &word, 8), EFAULT);

  EXPECT_EQ(ibv_free_dm(dm.get()), EBUSY);
  mr.reset();
  dm.reset();
  EXPECT_EQ(errno_of(ibv_alloc_dm(context.get(), &more)), 0);
}

TEST_F(Memory, AnAtomicWriteWorksThroughBothPostingApis) {
  std::ranges::copy(pattern(16), client.memory.bytes.begin());
  const auto request = [&](std::size_t at) {
    return Request{IBV_WR_ATOMIC_WRITE, {client.memory.sge(at, 8)}, server.remote(at)};
  };
  ASSERT_THAT(client.run(request(0)), completed(0));
  ASSERT_EQ(post_extended(client.qp.get(), request(8).get()), 0);
  ASSERT_THAT(client.completion(), completed(0));
  EXPECT_EQ(server.memory.bytes, client.memory.bytes);
  EXPECT_EQ(client.post({IBV_WR_ATOMIC_WRITE, {client.memory.sge(0, 16)}, server.remote()}),
            EINVAL);
}

TEST_F(Memory, ANullMrReadsAsZerosDropsWritesAndIsOnlyLocal) {
  const auto null = own(ibv_alloc_null_mr(pd.get()), "ibv_alloc_null_mr");
  EXPECT_EQ(null->length, SIZE_MAX);
  std::ranges::copy(pattern(8), client.memory.bytes.begin());
  std::ranges::fill(server.memory.bytes, 0xff);
  const std::vector<ibv_sge> list{
      client.memory.sge(1, 2), {0, 3000, null->lkey}, client.memory.sge(3, 2)};
  ASSERT_THAT(client.run({IBV_WR_RDMA_WRITE, list, server.remote()}), completed(0));
  Image expected{1, 2};
  expected.resize(3002);
  expected.insert(expected.end(), {3, 4, 0xff});
  EXPECT_TRUE(std::equal(expected.begin(), expected.end(), server.memory.bytes.begin()));

  const std::vector<ibv_sge> into{{client.memory.address(), 3002, null->lkey},
                                  client.memory.sge(0, 1)};
  ASSERT_THAT(client.run({IBV_WR_RDMA_READ, into, server.remote()}), completed(0));
  EXPECT_EQ(Image(client.memory.bytes.begin(), client.memory.bytes.begin() + 3), (Image{3, 1, 2}));

  EXPECT_EQ(ibv_rereg_mr(null.get(), IBV_REREG_MR_CHANGE_PD, pd.get(), nullptr, 0, 0),
            IBV_REREG_MR_ERR_INPUT);
  EXPECT_THAT(client.run(read(client.memory.sge(0, 8), {0, null->rkey})),
              completed(0, IBV_WC_REM_ACCESS_ERR));
}

TEST_F(Memory, FlushAndAtomicWriteAreAdvertisedAlsoForOnDemandMemory) {
  ibv_device_attr_ex device{};
  ASSERT_EQ(ibv_query_device_ex(context.get(), nullptr, &device), 0);
  EXPECT_EQ(device.device_cap_flags_ex >> 38, 7);
  EXPECT_EQ(device.odp_caps.per_transport_caps.rc_odp_caps, 0xff);
}

struct RemoteAccess : LoopbackTest {
  void expect_refused_write(Remote target, const Image& memory) {
    std::ranges::fill(client.memory.bytes, 0xff);
    EXPECT_THAT(client.run(write(client.memory.sge(0, 2048), target)),
                completed(0, IBV_WC_REM_ACCESS_ERR));
    const ibv_async_event event = next_async_event(context.get());
    EXPECT_EQ(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
    EXPECT_EQ(event.element.qp, server.qp.get());
    EXPECT_THAT(memory, Each(0));
  }
};

TEST_F(RemoteAccess, NeedsTheRight) {
  const Region target{pd.get(), 2048, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ};
  expect_refused_write({target.address(), target.mr->rkey}, target.bytes);
}

TEST_F(RemoteAccess, NeedsTheWholeRange) {
  const Region target{pd.get(), 2047};
  expect_refused_write({target.address(), target.mr->rkey}, target.bytes);
}

TEST_F(RemoteAccess, NeedsTheQpsOwnPd) {
  const auto other = own(ibv_alloc_pd(context.get()), "ibv_alloc_pd");
  const Region target{other.get(), 2048};
  expect_refused_write({target.address(), target.mr->rkey}, target.bytes);
}

TEST_F(RemoteAccess, EndsWithDeregistrationThoughTheKeyWasInUse) {
  Region target{pd.get(), 2048};
  const Remote remote{target.address(), target.mr->rkey};
  ASSERT_THAT(client.run(write(client.memory.sge(0, 8), remote)), completed(0));
  target.mr.reset();
  expect_refused_write(remote, target.bytes);
}

}  // namespace
}  // namespace verbena::test

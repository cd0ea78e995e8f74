#include <sys/mman.h>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

constexpr std::size_t page_size = 4096;

// Three pages, of which the middle one is a hole. The parameter says whether the MR is implicit.
struct OnDemand : testing::TestWithParam<bool>, Loopback {
  // The hole is PROT_NONE. If it were unmapped, another thread's next mapping could fill it.
  OnDemand() { mprotect(pages + page_size, page_size, PROT_NONE); }
  ~OnDemand() override { munmap(pages, 3 * page_size); }

  ibv_sge sge(std::size_t offset, std::uint32_t length) const {
    return {reinterpret_cast<std::uintptr_t>(pages) + offset, length, mr->lkey};
  }
  Remote remote(std::size_t offset) const { return {sge(offset, 0).addr, mr->rkey}; }
  int advise(ibv_sge range, std::uint32_t flags = IBV_ADVISE_MR_FLAG_FLUSH) const {
    return ibv_advise_mr(pd.get(), IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, flags, &range, 1);
  }
  bool is_resident(std::size_t offset) const {
    unsigned char resident = 0;
    mincore(pages + offset, 1, &resident);
    return resident != 0;
  }

  std::uint8_t* pages = static_cast<std::uint8_t*>(
      mmap(nullptr, 3 * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  Owned<ibv_mr> mr =
      own(ibv_reg_mr(pd.get(), GetParam() ? nullptr : pages, GetParam() ? SIZE_MAX : 3 * page_size,
                     all_access | IBV_ACCESS_ON_DEMAND),
          "ibv_reg_mr");
};

TEST_P(OnDemand, EveryOperationWorksOnThePagesThatAreThere) {
  std::ranges::copy(pattern(page_size), client.memory.bytes.begin());
  ASSERT_THAT(client.run(write(client.memory.sge(0, page_size), remote(0))), completed(0));
  ASSERT_THAT(client.run(read(sge(2 * page_size, page_size), remote(0))), completed(0));
  ASSERT_EQ(server.post_receive(), 0);
  ASSERT_THAT(client.run(send(sge(2 * page_size, page_size))), completed(0));
  ASSERT_THAT(server.completion(), completed(0));
  EXPECT_EQ(server.memory.bytes, client.memory.bytes);

  ASSERT_THAT(client.run(fetch_add(sge(8, 8), remote(0), 5)), completed(0));
  EXPECT_EQ(Image(pages, pages + 10), (Image{5, 1, 2, 3, 4, 5, 6, 7, 0, 1}));
}

TEST_P(OnDemand, AHoleFailsASendThatReadsIt) {
  EXPECT_THAT(client.run(write(sge(0, 2 * page_size), server.remote())),
              completed(0, IBV_WC_LOC_PROT_ERR));
}

TEST_P(OnDemand, AHoleFailsAReadThatFillsIt) {
  EXPECT_THAT(client.run(read(sge(8, page_size), server.remote())),
              completed(0, IBV_WC_LOC_PROT_ERR));
}

TEST_P(OnDemand, AHoleFailsAReceive) {
  ibv_sge across = sge(page_size - 4, 8);
  ibv_recv_wr request{0, nullptr, &across, 1};
  ibv_recv_wr* bad = nullptr;
  ASSERT_EQ(ibv_post_recv(server.qp.get(), &request, &bad), 0);
  EXPECT_THAT(client.run(send(client.memory.sge(0, 8))), completed(0, IBV_WC_REM_OP_ERR));
  EXPECT_THAT(server.completion(), completed(0, IBV_WC_LOC_PROT_ERR));
}

TEST_P(OnDemand, AHoleFailsEachRemoteOperation) {
  const ibv_sge local = client.memory.sge(0, 8);
  for (Request request : {write(local, remote(page_size - 4)), read(local, remote(page_size - 4)),
                          fetch_add(local, remote(page_size), 1),
                          Request{IBV_WR_ATOMIC_WRITE, {local}, remote(page_size)}}) {
    const End end{pd.get()};
    const End peer{pd.get()};
    connect(end, peer);
    EXPECT_THAT(end.run(std::move(request)), completed(0, IBV_WC_REM_ACCESS_ERR));
  }
}

TEST_P(OnDemand, FollowsWhatIsMappedNow) {
  ASSERT_NE(mmap(pages + page_size, page_size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
            MAP_FAILED);
  client.memory.bytes[0] = 7;
  ASSERT_THAT(client.run(write(client.memory.sge(0, 8), remote(page_size))), completed(0));
  EXPECT_EQ(pages[page_size], 7);
}

TEST_P(OnDemand, AdviceBringsPagesInAndSaysWhyItCannot) {
  EXPECT_FALSE(is_resident(0));
  EXPECT_EQ(advise(sge(0, 8)), 0);
  EXPECT_TRUE(is_resident(0));
  EXPECT_EQ(advise(sge(page_size, 8)), EFAULT);
  EXPECT_EQ(advise(sge(page_size, 8), 0), 0);
  EXPECT_EQ(advise({sge(0, 8).addr, 8, mr->lkey ^ 1}), EFAULT);
  EXPECT_EQ(advise(client.memory.sge(0, 8)), EINVAL);
}

INSTANTIATE_TEST_SUITE_P(Mr, OnDemand, testing::Bool(),
                         [](const auto& row) { return row.param ? "Implicit" : "Explicit"; });

}  // namespace
}  // namespace verbena::test

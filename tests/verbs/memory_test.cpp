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

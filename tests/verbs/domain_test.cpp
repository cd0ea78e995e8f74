#include <cstdlib>

#include "base/newer_verbs.hpp"
#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

struct ParentDomain : DeviceTest {
  static void* allocate(ibv_pd*, void* self, std::size_t size, std::size_t alignment,
                        std::uint64_t) {
    auto& test = *static_cast<ParentDomain*>(self);
    if (test.granted-- <= 0) return test.otherwise;
    ++test.outstanding;
    return std::aligned_alloc(alignment, size);
  }
  static void release(ibv_pd*, void* self, void* memory, std::uint64_t) {
    --static_cast<ParentDomain*>(self)->outstanding;
    std::free(memory);
  }

  int granted = 100;
  void* otherwise = nullptr;
  int outstanding = 0;
  ibv_td_init_attr td_request{};
  Owned<ibv_td> td = own(ibv_alloc_td(context.get(), &td_request), "ibv_alloc_td");
  ibv_parent_domain_init_attr request{
      pd.get(),
      td.get(),
      IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
      allocate,
      release,
      this};
  Owned<ibv_pd> parent = own(ibv_alloc_parent_domain(context.get(), &request), "parent domain");
};

TEST_F(ParentDomain, TakesTheFlagThatOnlyGivesLeave) {
  request.comp_mask = newer::parent_domain_init_attr_allow_cc_unprotected_alloc;
  EXPECT_EQ(errno_of(ibv_alloc_parent_domain(context.get(), &request)), 0);
  request.comp_mask <<= 1;
  EXPECT_EQ(errno_of(ibv_alloc_parent_domain(context.get(), &request)), EINVAL);
}

TEST_F(ParentDomain, ProtectsAsItsPdDoesAndHoldsBothItsParts) {
  const End client{parent.get()};
  const End server{pd.get()};
  connect(client, server);
  EXPECT_THAT(client.run(write(server.memory.sge(0, 8), client.remote())), completed(0));
  EXPECT_EQ(ibv_dealloc_td(td.get()), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(parent.get()), EBUSY);
}

TEST_F(ParentDomain, QueuesComeFromTheProgramsAllocatorAndGoBackToIt) {
  int before = 0;
  const auto has_allocated = [&] { return std::exchange(before, outstanding) < outstanding; };
  {
    ibv_cq_init_attr_ex of_cq{
        .cqe = 8, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = parent.get()};
    const auto cq = own(ibv_create_cq_ex(context.get(), &of_cq), "ibv_create_cq_ex");
    EXPECT_TRUE(has_allocated());
    const auto srq = create_srq(parent.get(), 8);
    EXPECT_TRUE(has_allocated());
    const End end{parent.get()};
    EXPECT_TRUE(has_allocated());
  }
  EXPECT_EQ(outstanding, 0);
}

TEST_F(ParentDomain, AnAllocatorMayFailOrDeclineAtAnyPoint) {
  const End end{pd.get()};
  for (int first = 0; first < 4; ++first) {
    ibv_qp_init_attr_ex of_qp = qp_request(parent.get(), end.cq.get());
    granted = first;
    otherwise = nullptr;
    EXPECT_EQ(errno_of(ibv_create_qp_ex(context.get(), &of_qp)), ENOMEM);
    granted = first;
    otherwise = IBV_ALLOCATOR_USE_DEFAULT;
    EXPECT_EQ(errno_of(ibv_create_qp_ex(context.get(), &of_qp)), 0);
    EXPECT_EQ(outstanding, 0);
  }
}

}  // namespace
}  // namespace verbena::test

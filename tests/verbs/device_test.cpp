#include <csignal>
#include <filesystem>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

std::ptrdiff_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator{folder}, {});
}

using Device = DeviceTest;

TEST_F(Device, HasOnePortAndAGidTableWithAnEmptyLastSlot) {
  ibv_port_attr port{};
  EXPECT_EQ(ibv_query_port(context.get(), 0, &port), EINVAL);
  EXPECT_EQ(ibv_query_port(context.get(), 2, &port), EINVAL);
  ASSERT_EQ(ibv_query_port(context.get(), 1, &port), 0);

  ibv_gid_entry entry{};
  ASSERT_EQ(ibv_query_gid_ex(context.get(), 1, 1, &entry, 0), 0);
  EXPECT_EQ(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
  EXPECT_EQ(entry.gid.raw[11], 0xff);
  EXPECT_EQ(ibv_query_gid_ex(context.get(), 1, port.gid_tbl_len - 1, &entry, 0), ENODATA);
  EXPECT_NE(ibv_query_gid(context.get(), 1, port.gid_tbl_len, &entry.gid), 0);

  __be16 pkey = 0;
  ASSERT_EQ(ibv_query_pkey(context.get(), 1, 0, &pkey), 0);
  EXPECT_EQ(pkey, 0xffff);
}

TEST(Closing, DestroysWhatTheProgramLeftAndKeepsNoDescriptor) {
  open_device();  // Warms up, so that what libibverbs keeps permanently is not counted as a leak.
  const auto descriptors = entries_in("/proc/self/fd");
  {
    const Owned<ibv_context> context = open_device();
    ibv_pd* pd = ibv_alloc_pd(context.get());
    ibv_qp* qp =
        create_qp(qp_request(pd, ibv_create_cq(context.get(), 8, nullptr, nullptr, 0))).release();
    connect(qp, connection_to(address_of(qp)));
    Image bytes(8);
    // The MW is created before the MR that it is bound to, and a QP stays attached to a multicast
    // group.
    ibv_mw* window = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
    ibv_mr* mr = ibv_reg_mr(pd, bytes.data(), bytes.size(), IBV_ACCESS_MW_BIND);
    ibv_mw_bind bind{0, IBV_SEND_SIGNALED, {mr, reinterpret_cast<std::uintptr_t>(bytes.data()), 8}};
    ASSERT_EQ(ibv_bind_mw(qp, window, &bind), 0);
    ASSERT_THAT(next_completion(qp->send_cq), completed(0));
    const ibv_gid group{{0xff, 0x0e, 1}};
    ASSERT_EQ(
        ibv_attach_mcast(create_qp(qp_request(pd, qp->send_cq, IBV_QPT_UD)).release(), &group, 0),
        0);
  }
  EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
}

TEST(Forking, AChildCanOpenADeviceThatItsParentHasOnlyListed) {
  ibv_free_device_list(ibv_get_device_list(nullptr));
  const auto child = [] {
    bool is_busy = false;
    {
      const Loopback pair;
      is_busy = ibv_dealloc_pd(pair.pd.get()) == EBUSY;
    }
    _exit(is_busy ? 0 : 1);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

using Guest = LoopbackTest;

// If one of our threads took the signal, it would end the process.
TEST_F(Guest, LeavesASignalThatTheProgramBlocksToTheProgram) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &one, nullptr);
  kill(getpid(), SIGUSR1);
  EXPECT_THAT(client.run(write(client.memory.sge(0, 8), server.remote())), completed(0));
  EXPECT_EQ(sigwaitinfo(&one, nullptr), SIGUSR1);
}

TEST_F(Guest, KeepsWorkingAfterTheProgramRunsAnother) {
  ASSERT_EQ(std::system("true"), 0);  // NOLINT(concurrency-mt-unsafe): as programs do.
  EXPECT_THAT(client.run(write(client.memory.sge(0, 8), server.remote())), completed(0));
}

}  // namespace
}  // namespace verbena::test

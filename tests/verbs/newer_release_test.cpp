// Verbs that Debian 12's rdma-core lacks. `./dev compat` runs each suite from the release it names.

#include <dlfcn.h>
#include <sys/mman.h>

#include <bit>
#include <cstdlib>

#include "base/newer_verbs.hpp"
#include "support/cm.hpp"
#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

struct Since45 : DeviceTest {
  static constexpr unsigned flushable = all_access | newer::access_flush_global;

  Since45() { reconnect(all_access | newer::access_flush); }

  void reconnect(unsigned qp_access) {
    end.qp = create_flushing_qp(pd.get(), end.cq.get());
    peer = create_qp(qp_request(pd.get(), end.cq.get()));
    ibv_qp_attr attr = connection_to(address_of(end.qp.get()));
    attr.qp_access_flags = qp_access;
    connect(peer.get(), attr);
    connect(end.qp.get(), connection_to(address_of(peer.get())));
  }
  ibv_wc_status status_of(const Flush& flush) {
    check(post_flush(end.qp.get(), flush), "ibv_wr_flush");
    const ibv_wc completion = end.completion();
    if (completion.status == IBV_WC_SUCCESS)
      EXPECT_EQ(completion.opcode, 8);  // IBV_WC_FLUSH
    else
      reconnect(all_access | newer::access_flush);
    return completion.status;
  }

  End end{pd.get()};
  Owned<ibv_qp> peer;
  Region target{pd.get(), 8192, flushable | IBV_ACCESS_MW_BIND};
  const std::uint32_t rkey = target.mr->rkey;
};

TEST_F(Since45, AFlushOfARangeMustLieInTheMrAndOneOfTheWholeMrNeedNot) {
  EXPECT_EQ(status_of({rkey, target.address(), 8192}), IBV_WC_SUCCESS);
  EXPECT_EQ(status_of({rkey, target.address(), 8193}), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(status_of({rkey, 1, ~0UL, Flush::global, Flush::whole_mr}), IBV_WC_SUCCESS);
  EXPECT_EQ(status_of({rkey + 1, target.address(), 0}), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(post_flush(end.qp.get(), {rkey, target.address(), 1UL << 32}), EINVAL);
}

TEST_F(Since45, AFlushNeedsItsPlacementTypeInTheMrAndInTheQp) {
  EXPECT_EQ(status_of({rkey, target.address(), 8, Flush::persistent}), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(status_of({end.memory.mr->rkey, end.memory.address(), 8}), IBV_WC_REM_ACCESS_ERR);
  reconnect(all_access);
  EXPECT_EQ(status_of({rkey, target.address(), 8}), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Since45, AWindowCanGrantAFlush) {
  const auto window = own(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_1), "ibv_alloc_mw");
  ibv_mw_bind bind{0, IBV_SEND_SIGNALED, {target.mr.get(), target.address(8), 8, flushable}};
  ASSERT_EQ(ibv_bind_mw(end.qp.get(), window.get(), &bind), 0);
  ASSERT_THAT(end.completion(), completed(0));
  EXPECT_EQ(status_of({window->rkey, 0, 0, Flush::global, Flush::whole_mr}), IBV_WC_SUCCESS);
  EXPECT_EQ(status_of({window->rkey, target.address(), 16}), IBV_WC_REM_ACCESS_ERR);
}

// tests/compat also checks that this calls msync.
TEST_F(Since45, OnlyAMappedFileIsPersistent) {
  constexpr unsigned access = flushable | newer::access_flush_persistent;
  std::string path = "persistent-XXXXXX";
  const int file = mkstemp(path.data());
  ASSERT_EQ(ftruncate(file, 8192), 0);
  const auto map = [&](int flags) {
    return mmap(nullptr, 8192, PROT_READ | PROT_WRITE, flags, file, 0);
  };
  for (const int flags : {MAP_PRIVATE, MAP_SHARED | MAP_ANONYMOUS})
    EXPECT_EQ(errno_of(ibv_reg_mr(pd.get(), map(flags), 8192, access)), EINVAL);
  const auto mr = own(ibv_reg_mr(pd.get(), map(MAP_SHARED), 8192, access), "ibv_reg_mr");
  unlink(path.c_str());
  close(file);

  const auto address = reinterpret_cast<std::uintptr_t>(mr->addr) + 4100;
  ASSERT_THAT(end.run(write(end.memory.sge(0, 8), {address, mr->rkey})), completed(0));
  EXPECT_EQ(status_of({mr->rkey, address, 8, Flush::persistent}), IBV_WC_SUCCESS);
  EXPECT_EQ(status_of({mr->rkey, 0, 0, Flush::persistent, Flush::whole_mr}), IBV_WC_SUCCESS);
}

template <class Function>
Function* function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

using Since62 = DeviceTest;

TEST_F(Since62, ThePortHasItsNominalSpeed) {
  const auto query =
      function<int(ibv_context*, std::uint32_t, std::uint64_t*)>("ibv_query_port_speed");
  std::uint64_t speed = 0;
  EXPECT_EQ(query(context.get(), 2, &speed), EINVAL);
  ASSERT_EQ(query(context.get(), 1, &speed), 0);
  EXPECT_EQ(speed, 1000);
}

TEST_F(Since62, AProgramCanWriteItselfACmEvent) {
  constexpr int user = 18;
  const CmChannel channel;
  const CmId id{channel};
  const auto write = function<int(rdma_cm_id*, int, int, std::uint64_t)>("rdma_write_cm_event");
  ASSERT_EQ(write(id.get(), user, -7, 0x1122334455667788), 0);
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(channel.get(), &event), 0);
  std::uint64_t argument = 0;
  std::memcpy(&argument, &event->param, sizeof argument);
  EXPECT_EQ(std::bit_cast<int>(event->event), user);
  EXPECT_EQ(event->id, id.get());
  EXPECT_EQ(event->status, -7);
  EXPECT_EQ(argument, 0x1122334455667788);
  rdma_ack_cm_event(event);
}

TEST_F(Since62, AnAddressIsLookedUpInTheBackground) {
  const CmChannel channel;
  const CmId id{channel};
  const auto resolve = function<int(rdma_cm_id*, const char*, const char*, const rdma_addrinfo*)>(
      "rdma_resolve_addrinfo");
  ASSERT_EQ(resolve(id.get(), "127.0.0.1", "7471", nullptr), 0);
  EXPECT_STREQ(rdma_event_str(channel.next().event), "RDMA_CM_EVENT_ADDRINFO_RESOLVED");
}

}  // namespace
}  // namespace verbena::test

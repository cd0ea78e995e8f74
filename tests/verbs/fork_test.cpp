#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "support/cm.hpp"
#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

bool another_thread_is_awake() {
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    std::string id;
    std::string name;
    char state = 'S';
    std::ifstream{task.path() / "stat"} >> id >> name >> state;
    if (state != 'S' && id != std::to_string(gettid())) return true;
  }
  return false;
}

// Under AddressSanitizer, this forks only when the other threads are asleep. Otherwise the child
// could report a block that another thread was allocating as a leak, or wait for a lock that this
// other thread held.
pid_t fork_at_a_safe_moment() {
  if (dlsym(RTLD_DEFAULT, "__asan_init"))
    while (another_thread_is_awake()) std::this_thread::yield();
  return fork();
}

struct Fork : LoopbackTest {
#ifdef __SANITIZE_THREAD__
  void SetUp() override { GTEST_SKIP() << "ThreadSanitizer allows no thread in such a child"; }
#endif

  // Runs `body` in a forked child. The child ends with `exit`, which runs our destructors. Its test
  // failures are printed as usual.
  template <class Body>
  void in_child(Body body) {
    (void)std::fflush(nullptr);
    const pid_t child = fork_at_a_safe_moment();
    if (child == 0) {
      body();
      std::exit(HasFailure() ? 1 : 0);  // NOLINT(concurrency-mt-unsafe): as programs do.
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_THAT(client.run(write(client.memory.sge(0, 8), server.remote())), completed(0));
  }

  static void expect_a_new_pair_to_work(ibv_pd* in) {
    const End one{in};
    const End other{in};
    connect(one, other);
    EXPECT_THAT(one.run(write(one.memory.sge(0, 8), other.remote())), completed(0));
  }
};

TEST_F(Fork, AChildOpensTheDeviceForItself) {
  in_child([] { expect_a_new_pair_to_work(OpenDevice{}.pd.get()); });
}

TEST_F(Fork, AnInheritedContextAndPdMakeNewObjectsInEachGeneration) {
  in_child([&] {
    expect_a_new_pair_to_work(pd.get());
    const pid_t grandchild = fork_at_a_safe_moment();
    if (grandchild == 0) {
      expect_a_new_pair_to_work(pd.get());
      _exit(HasFailure() ? 1 : 0);
    }
    int status = -1;
    waitpid(grandchild, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(ibv_dealloc_pd(pd.get()), 0);
  });
}

TEST_F(Fork, AChildWithTheSameXrcFileIsToldThatItSharesNothing) {
  const int file = memfd_create("xrc", 0);
  const auto ours = own(open_xrcd(context.get(), file), "ibv_open_xrcd");
  const auto our_srq = create_xrc_srq(pd.get(), ours.get(), client.cq.get());
  const auto our_qp = create_xrc_receive_qp(ours.get());
  in_child([&, srq_number = number_of(our_srq.get())] {
    const OpenDevice device;
    const auto same = own(open_xrcd(device.context.get(), file, 0), "ibv_open_xrcd");
    const auto receiver = create_xrc_receive_qp(same.get());
    const End sender{device.pd.get(), 16, IBV_QPT_XRC_SEND};
    connect(sender.qp.get(), connection_to(address_of(receiver.get())));
    connect(receiver.get(), connection_to(address_of(sender.qp.get())));
    ibv_qp_open_attr request{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                             our_qp->qp_num, same.get(), nullptr, IBV_QPT_XRC_RECV};
    testing::internal::CaptureStderr();
    EXPECT_EQ(errno_of(ibv_open_qp(device.context.get(), &request)), EOPNOTSUPP);
    EXPECT_THAT(sender.run(send(sender.memory.sge(0, 8)).to_srq(srq_number)),
                completed(0, IBV_WC_REM_INV_REQ_ERR));
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                testing::ContainsRegex("no receive QP 0x.*do not share.*no SRQ 0x.*do not share"));
  });
  close(file);
}

TEST_F(Fork, InheritedObjectsAnswerWithAnErrorAndKeepTheParentsEvents) {
  ASSERT_EQ(ibv_req_notify_cq(client.cq.get(), 0), 0);
  client.run(write(client.memory.sge(0, 8), server.remote()));
  in_child([&] {
    ibv_wc wc{};
    ibv_cq* cq = nullptr;
    void* cq_context = nullptr;
    EXPECT_EQ(client.post(write(client.memory.sge(0, 8), server.remote())), EACCES);
    EXPECT_EQ(client.post_receive(), EACCES);
    EXPECT_LT(ibv_poll_cq(client.cq.get(), 1, &wc), 0);
    EXPECT_NE(ibv_get_cq_event(client.channel.get(), &cq, &cq_context), 0);
    EXPECT_EQ(move_to(client.qp.get(), IBV_QPS_ERR), EACCES);
    EXPECT_EQ(ibv_destroy_qp(server.qp.get()), 0);
    EXPECT_EQ(ibv_dereg_mr(server.memory.mr.get()), 0);
    EXPECT_EQ(ibv_close_device(context.get()), 0);
  });
  EXPECT_TRUE(is_readable(client.channel->fd));
}

TEST_F(Fork, AChildKeepsNoneOfTheParentsSocketsOrLocks) {
  const auto open_files = [] {
    std::multiset<std::string> files;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"})
      if (const std::string file = read_symlink(entry, ignored);
          std::stoi(entry.path().filename()) > 2 &&
          (file.starts_with("socket:") || file.starts_with("/dev/shm/verbena")))
        files.insert(file);
    return files;
  };
  ASSERT_THAT(open_files(), testing::Not(IsEmpty()));
  in_child([&] { EXPECT_THAT(open_files(), IsEmpty()); });
}

TEST_F(Fork, ADescriptorThatIsReplacedIsNoLongerOurs) {
  in_child([&] {
    const int file = open("/dev/zero", O_RDWR);
    const CmChannel channel;
    for (const int fd : {context->cmd_fd, channel.get()->fd}) {
      ASSERT_EQ(dup2(file, fd), fd);
      EXPECT_EQ(::write(fd, "text", 4), 4);
    }
  });
}

TEST_F(Fork, AChildConnectsToItsParentWhichStillOwnsThePort) {
  const CmChannel channel;
  const CmId listener{channel};
  listener.listen({"127.0.0.1", 0});
  CmId holds_the_default_pd{channel};
  holds_the_default_pd.resolve(channel, {"127.0.0.1", 7});

  std::optional<CmId> accepted;
  std::thread parent{[&] {
    accepted.emplace(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id).create_qp();
    EXPECT_EQ(rdma_accept(accepted->get(), nullptr), 0);
    channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  }};
  in_child([&] {
    const CmChannel own_channel;
    CmId id{own_channel};
    EXPECT_EQ(cm_errno(rdma_bind_addr(id.get(), IpAddress{"127.0.0.1", listener.port()}.get())),
              EADDRNOTAVAIL);
    id.resolve(own_channel, {"127.0.0.1", listener.port()});
    ASSERT_EQ(rdma_connect(id.get(), nullptr), 0);
    own_channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    _exit(HasFailure() ? 1 : 0);  // The child exits without disconnecting.
  });
  parent.join();
  channel.expect(RDMA_CM_EVENT_DISCONNECTED);
}

}  // namespace
}  // namespace verbena::test

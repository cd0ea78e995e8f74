#include "base/biased_mutex.hpp"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <future>
#include <mutex>
#include <thread>

#include "base/futex.hpp"

namespace verbena {
namespace {

struct Bias : testing::Test {
  void win_bias() {
    for (std::uint32_t i = 0; i < LinuxFutex::locks_for_bias; ++i) std::scoped_lock lock{mutex};
  }
  bool another_thread_gets_in() {
    const auto attempt = [&] { return std::unique_lock{mutex, std::try_to_lock}.owns_lock(); };
    return std::async(std::launch::async, attempt).get();
  }

  BiasedMutex<LinuxFutex> mutex;
};

TEST_F(Bias, KeepsOthersOutOnlyWhileItIsInside) {
  win_bias();
  mutex.lock();
  EXPECT_FALSE(another_thread_gets_in());
  mutex.unlock();
  EXPECT_TRUE(another_thread_gets_in());
  win_bias();
  EXPECT_TRUE(another_thread_gets_in());
}

void forbid_membarrier() {
  std::array<sock_filter, 4> code{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_membarrier, 0, 1),
                                   BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
                                   BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{code.size(), code.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

// The filter binds only the thread that installs it.
TEST_F(Bias, IsWaitedOutAndThenGivenUpOnceMembarrierIsForbidden) {
  win_bias();
  if (!LinuxFutex::may_bias_to_this_thread()) GTEST_SKIP() << "locks are never biased here";
  std::thread{[&] {
    forbid_membarrier();
    const auto start = std::chrono::steady_clock::now();
    const std::scoped_lock lock{mutex};
    EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
  }}.join();
  EXPECT_FALSE(LinuxFutex::may_bias_to_this_thread());
}

TEST_F(Bias, LosesNoUpdateToAThreadThatKeepsRevokingItsBias) {
  constexpr std::uint64_t visits = 200;
  std::uint64_t total = 0;
  std::atomic<std::uint64_t> own = 0;
  {
    const std::jthread owner{[&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        std::scoped_lock lock{mutex};
        ++total;
        own.store(own.load() + 1, std::memory_order_relaxed);
      }
    }};
    for (std::uint64_t visit = 0; visit < visits; ++visit) {
      const std::uint64_t biased_at = own + std::uint64_t{2} * LinuxFutex::locks_for_bias;
      while (own < biased_at) std::this_thread::yield();
      std::scoped_lock lock{mutex};
      const std::uint64_t seen = total;
      std::this_thread::yield();
      total = seen + 1;
    }
  }
  EXPECT_EQ(total, own + visits);
}

}  // namespace
}  // namespace verbena

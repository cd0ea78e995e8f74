// A call that waits for a completion channel runs the engine meanwhile. It must still behave as the
// plain system call does.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

enum class Call : std::uint8_t { read, poll, ppoll, epoll_wait, epoll_pwait, select };

std::atomic<int> signals_sent{0};

struct Wait : testing::TestWithParam<Call>, Loopback {
  Wait() {
    for (const int fd : {channel, other}) {
      epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
      epoll_ctl(set, EPOLL_CTL_ADD, fd, &event);
    }
  }
  ~Wait() override {
    close(set);
    close(other);
  }

  // Returns the descriptor that is readable, 0 after the timeout, or -1. A read takes the event.
  int wait(int milliseconds = -1) {
    std::array<pollfd, 2> fds{{{channel, POLLIN}, {other, POLLIN}}};
    const auto first_of = [&](int count) {
      return count <= 0 ? count : fds[fds[0].revents != 0 ? 0 : 1].fd;
    };
    const timespec timeout{0, milliseconds * 1'000'000L};
    const timespec* limit = milliseconds < 0 ? nullptr : &timeout;
    const sigset_t none{};
    epoll_event event{};
    const auto of_event = [&](int count) { return count <= 0 ? count : event.data.fd; };
    switch (GetParam()) {
      case Call::read: return take_event() ? channel : -1;
      case Call::poll: return first_of(poll(fds.data(), fds.size(), milliseconds));
      case Call::ppoll: return first_of(ppoll(fds.data(), fds.size(), limit, &none));
      case Call::epoll_wait: return of_event(epoll_wait(set, &event, 1, milliseconds));
      case Call::epoll_pwait: return of_event(epoll_pwait(set, &event, 1, milliseconds, &none));
      case Call::select: break;
    }
    fd_set readable{};
    for (const int fd : {channel, other}) FD_SET(fd, &readable);
    const int count = pselect(FD_SETSIZE, &readable, nullptr, nullptr, limit, nullptr);
    return count <= 0 ? count : FD_ISSET(channel, &readable) ? channel : other;
  }

  bool take_event() const {
    ibv_cq* cq = nullptr;
    void* owner = nullptr;
    if (ibv_get_cq_event(server.channel.get(), &cq, &owner) != 0) return false;
    ibv_ack_cq_events(cq, 1);
    return true;
  }

  void send_one() const {
    ibv_req_notify_cq(server.cq.get(), 0);
    ASSERT_EQ(server.post_receive(), 0);
    ASSERT_EQ(client.post(send(client.memory.sge(0, 8))), 0);
  }

  // Exchanges some messages. After such short waits, the thread also runs the lanes during its next
  // wait.
  void exchange(int messages) {
    for (; messages > 0; --messages) {
      send_one();
      ASSERT_EQ(wait(), channel);
      ASSERT_TRUE(GetParam() == Call::read || take_event());
      ASSERT_THAT(server.completion(), completed(0));
      ASSERT_THAT(client.completion(), completed(0));
    }
  }

  // Sends signals until `body` has returned, since the first may arrive before the blocking call
  // starts. WRITEs keep the lanes busy meanwhile.
  void under_signals(int flags, const std::function<void()>& body) const {
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer delivers signals in its own way";
#endif
    struct sigaction action {};
    struct sigaction before {};
    action.sa_handler = [](int) {};
    action.sa_flags = flags;
    sigaction(SIGUSR1, &action, &before);
    {
      const std::jthread sender{[&, target = pthread_self()](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          client.run(write(client.memory.sge(0, 8), server.remote(8192)));
          pthread_kill(target, SIGUSR1);
          ++signals_sent;
          std::this_thread::yield();
        }
      }};
      body();
    }
    sigaction(SIGUSR1, &before, nullptr);
  }

  const int channel = server.channel->fd;
  const int other = eventfd(0, 0);
  const int set = epoll_create1(0);
};

TEST_P(Wait, ReturnsEachEventAndLeavesTheSignalMaskAlone) {
  sigset_t mask{};
  sigaddset(&mask, SIGUSR2);
  sigset_t before{};
  pthread_sigmask(SIG_SETMASK, &mask, &before);
  exchange(200);
  pthread_sigmask(SIG_SETMASK, &before, &mask);
  EXPECT_EQ(sigismember(&mask, SIGUSR2), 1);
  EXPECT_EQ(sigismember(&mask, SIGUSR1), 0);
  EXPECT_FALSE(is_readable(channel));
}

TEST_P(Wait, ASignalInterruptsIt) {
  exchange(20);
  under_signals(0, [&] {
    EXPECT_EQ(wait(), -1);
    EXPECT_EQ(errno, EINTR);
  });
  exchange(1);
}

TEST_P(Wait, AThreadCanBeCancelledInIt) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer sees no locks in a thread that is cancelled in a blocking call";
#endif
  exchange(20);
  pthread_t thread{};
  const auto wait_for_ever = [](void* self) -> void* {
    for (;;) static_cast<Wait*>(self)->wait();
  };
  ASSERT_EQ(pthread_create(&thread, nullptr, wait_for_ever, this), 0);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  exchange(20);
}

TEST_P(Wait, AWriteLandsAfterTheLastOne) {
  exchange(200);
  client.memory.bytes[0] = 7;
  ibv_req_notify_cq(client.cq.get(), 0);
  ASSERT_EQ(client.post(write(client.memory.sge(0, 1), server.remote(8192))), 0);
  fd_set readable{};
  FD_SET(client.channel->fd, &readable);
  ASSERT_EQ(select(FD_SETSIZE, &readable, nullptr, nullptr, nullptr), 1);
  ASSERT_THAT(client.completion(), completed(0));
  EXPECT_EQ(server.memory.bytes[8192], 7);
}

INSTANTIATE_TEST_SUITE_P(EachCall, Wait,
                         testing::Values(Call::read, Call::poll, Call::ppoll, Call::epoll_wait,
                                         Call::epoll_pwait, Call::select));

struct WaitForSeveral : Wait {};

TEST_P(WaitForSeveral, KeepsItsTimeoutAndSeesTheOtherDescriptors) {
  using namespace std::chrono_literals;
  exchange(20);
  EXPECT_EQ(wait(0), 0);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(wait(5), 0);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 5ms);

  exchange(20);
  const std::jthread writer{[&] { eventfd_write(other, 1); }};
  EXPECT_EQ(wait(), other);
}

INSTANTIATE_TEST_SUITE_P(EachCall, WaitForSeveral,
                         testing::Values(Call::poll, Call::ppoll, Call::epoll_wait,
                                         Call::epoll_pwait));

struct BlockingRead : Wait {};

TEST_P(BlockingRead, GoesOnAfterAHandlerThatAsksForARestart) {
  exchange(20);
  under_signals(SA_RESTART, [&] {
    const End sender{pd.get()};
    const End receiver{pd.get()};
    connect(sender, receiver);
    ibv_req_notify_cq(receiver.cq.get(), 0);
    ASSERT_EQ(receiver.post_receive(), 0);
    const std::jthread later{[&, until = signals_sent + 10] {
      while (signals_sent < until) std::this_thread::yield();
      sender.run(send(sender.memory.sge(0, 8)));
    }};
    ibv_cq* cq = nullptr;
    void* owner = nullptr;
    ASSERT_EQ(ibv_get_cq_event(receiver.channel.get(), &cq, &owner), 0);
    ibv_ack_cq_events(cq, 1);
  });
}

INSTANTIATE_TEST_SUITE_P(Only, BlockingRead, testing::Values(Call::read));

}  // namespace
}  // namespace verbena::test

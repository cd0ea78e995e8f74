// Does one of the things that ordinary programs do to their process, such as closing all
// descriptors, and fails unless the device keeps working.
//
//   habits NAME

#include <fmt/core.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <thread>

#include "support/cm.hpp"
#include "support/constrained.hpp"
#include "support/loopback.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe,bugprone-signal-handler): these are the habits in question.
namespace verbena::test {
namespace {

void expect(bool condition, const char* what) {
  if (!condition) throw std::runtime_error{fmt::format("expected that {}", what)};
}

void transfer(const Loopback& pair, int count = 1) {
  const ibv_sge all = pair.client.memory.sge(0, pair.client.memory.bytes.size());
  for (int i = 0; i < count; ++i)
    check(pair.client.post(write(all, pair.server.remote())), "ibv_post_send");
  for (int i = 0; i < count; ++i)
    expect(pair.client.completion().status == IBV_WC_SUCCESS, "a WRITE succeeds");
}

// Static, so that `exit` destroys all its objects.
Loopback& lasting_pair() {
  static Loopback pair;
  return pair;
}

template <class Step>
void until_interrupted(Step step) {
  (void)std::signal(SIGALRM, [](int) { std::exit(0); });
  const itimerval soon{.it_value = {.tv_usec = 20'000}};
  setitimer(ITIMER_REAL, &soon, nullptr);
  for (;;) step();
}

void exit_while_polling() {
  ibv_cq* cq = lasting_pair().client.cq.get();
  static const CmChannel channel;
  static const CmId id{channel};
  ibv_wc wc{};
  until_interrupted([&] { ibv_poll_cq(cq, 1, &wc); });
}

void exit_while_querying() {
  ibv_qp* qp = lasting_pair().client.qp.get();
  until_interrupted([&] { query(qp); });
}

void exit_while_streaming() {
  const Loopback& pair = lasting_pair();
  transfer(pair);
  Request request = write(pair.client.memory.sge(0, 64), pair.server.remote());
  until_interrupted([&] {
    ibv_send_wr* bad = nullptr;
    ibv_wc wc{};
    ibv_post_send(pair.client.qp.get(), request.get(), &bad);
    ibv_poll_cq(pair.client.cq.get(), 1, &wc);
  });
}

// The handler deregisters the target of WRITEs that are outstanding, and then owns that memory.
void deregister_while_streaming() {
  static Loopback& pair = lasting_pair();
  std::ranges::fill(pair.client.memory.bytes, 1);
  Request request = write(pair.client.memory.sge(0, 64), pair.server.remote());
  (void)std::signal(SIGALRM, [](int) {
    pair.server.memory.mr.reset();
    volatile auto& first = pair.server.memory.bytes.front();
    first = 0;
    usleep(20'000);  // Time for a stray WRITE to land.
    _exit(first);
  });
  const itimerval soon{.it_value = {.tv_usec = 20'000}};
  setitimer(ITIMER_REAL, &soon, nullptr);
  for (std::array<ibv_wc, 4> completions{};;) {
    ibv_send_wr* bad = nullptr;
    for (int i = 0; i < 4; ++i) ibv_post_send(pair.client.qp.get(), request.get(), &bad);
    ibv_poll_cq(pair.client.cq.get(), completions.size(), completions.data());
  }
}

// The worker outlives the main thread by more than one polling interval of LastThreadWatch.
void leave_main(bool opens_first) {
  if (opens_first) lasting_pair();
  std::thread{[main = pthread_self()] {
    pthread_join(main, nullptr);
    transfer(lasting_pair());
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
    transfer(lasting_pair());
    fmt::print("the worker has finished\n");
  }}.detach();
  pthread_exit(nullptr);
}

void leave_main_in_a_child() {
  std::thread{[] {
    const pid_t child = fork();
    if (child == 0) leave_main(true);
    int status = -1;
    waitpid(child, &status, 0);
    expect(status == 0, "the child ends");
  }}.join();
}

void close_stdio() {
  const int errors = dup(STDERR_FILENO);
  for (const int fd : {0, 1, 2}) close(fd);
  const Loopback pair;
  const CmChannel channel;
  transfer(pair);
  const bool are_free = fcntl(0, F_GETFD) < 0 && fcntl(1, F_GETFD) < 0 && fcntl(2, F_GETFD) < 0;
  dup2(errors, STDERR_FILENO);
  expect(are_free, "0, 1 and 2 stay free");
}

// librdmacm keeps the engine running after its channel has gone.
void close_all(void (*close_them)()) {
  CmChannel{};  // NOLINT(bugprone-unused-raii)
  close_them();
  std::vector<int> files(400);
  for (int& file : files)
    expect(pwrite(file = memfd_create("own", 0), "own", 3, 0) == 3, "a file opens");
  transfer(Loopback{});
  for (const int file : files) {
    std::array<char, 8> text{};
    expect(pread(file, text.data(), 8, 0) == 3 && text.data() == std::string_view{"own"},
           "its files stay as they are");
  }
}

void reuse_low_numbers() {
  const Loopback pair;
  for (int fd = 64; fd <= 255; ++fd) expect(dup2(STDERR_FILENO, fd) == fd, "dup2 succeeds");
  transfer(pair);
}

void limit_file_size() {
  const auto limit_to = [](rlim_t size) {
    const rlimit limit{size, RLIM_INFINITY};
    setrlimit(RLIMIT_FSIZE, &limit);
  };
  for (const rlim_t size : {50'000, 1'000'000}) {
    limit_to(size);
    const Loopback pair;
    for (int round = 0; round < 10; ++round) transfer(pair, 16);
  }
  limit_to(1000);
  try {
    const Loopback pair;
  } catch (const std::system_error& error) {
    return expect(error.code().value() == EFBIG, "the limit is the cause");
  }
  expect(false, "no ring fits");
}

void clear_environment() {
  clearenv();
  int count = 0;
  ibv_free_device_list(ibv_get_device_list(&count));
  fmt::print("{} devices\n", count);
  transfer(Loopback{});
}

void connect_through_the_cm() {
  const CmChannel theirs;
  const CmChannel ours;
  const CmId listener{theirs};
  listener.listen({"0.0.0.0", 0});
  CmId client{ours};
  client.resolve(ours, {"127.0.0.1", listener.port()});
  auto parameters = connection_parameters();
  check(cm_errno(rdma_connect(client.get(), &parameters)), "rdma_connect");
  CmId server{theirs.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id};
  server.create_qp();
  check(cm_errno(rdma_accept(server.get(), &parameters)), "rdma_accept");
  ours.expect(RDMA_CM_EVENT_ESTABLISHED);
  expect(client.run(write(client.memory().sge(0, 8), server.remote())).status == IBV_WC_SUCCESS,
         "a WRITE succeeds");
}

void make_mistakes() {
  const Loopback pair;
  expect(ibv_dealloc_pd(pair.pd.get()) == EBUSY, "the PD is busy");
  expect(
      pair.client.run(write(pair.client.memory.sge(0, 8), {1, 1})).status == IBV_WC_REM_ACCESS_ERR,
      "a wrong key is refused");
}

// A real-time thread spins without yielding its core, and makes no call that could run the lanes.
void spin_in_real_time() {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  const sched_param priority{.sched_priority = 10};
  expect(sched_setaffinity(0, sizeof one, &one) == 0 &&
             sched_setscheduler(0, SCHED_FIFO, &priority) == 0,
         "the thread may become real-time");
  Loopback pair;
  pair.client.memory.bytes[0] = 1;
  check(pair.client.post(write(pair.client.memory.sge(0, 1), pair.server.remote())),
        "ibv_post_send");
  const std::atomic_ref target{pair.server.memory.bytes[0]};
  for (const std::time_t limit = std::time(nullptr) + 20; target == 0;)
    expect(std::time(nullptr) < limit, "the WRITE lands");

  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    cpu_set_t cores{};
    sched_getaffinity(std::stoi(task.path().filename()), sizeof cores, &cores);
    fmt::print("{}\n", CPU_COUNT(&cores));
  }
}

int run(const std::string& name) try {
  const std::map<std::string, void (*)()> habits{
      {"exit-while-polling", exit_while_polling},
      {"exit-while-querying", exit_while_querying},
      {"exit-while-streaming", exit_while_streaming},
      {"deregister-while-streaming", deregister_while_streaming},
      {"leave-main-after-opening", [] { leave_main(true); }},
      {"leave-main-before-opening", [] { leave_main(false); }},
      {"leave-main-in-a-child", leave_main_in_a_child},
      {"close-stdio", close_stdio},
      {"closefrom", [] { close_all([] { closefrom(3); }); }},
      {"close-range", [] { close_all([] { close_range(3, ~0U, 0); }); }},
      {"close-by-syscall", [] { close_all([] { syscall(SYS_close_range, 3, ~0U, 0); }); }},
      {"close-each",
       [] {
         close_all([] {
           for (int fd = 3; fd < 1024; ++fd) close(fd);
         });
       }},
      {"reuse-low-numbers", reuse_low_numbers},
      {"connect-on-a-small-stack", [] { run_constrained(connect_through_the_cm, false); }},
      {"fail-on-a-small-stack", [] { run_constrained(make_mistakes, false); }},
      {"spin-in-real-time", spin_in_real_time},
      {"limit-file-size", limit_file_size},
      {"clear-environment", clear_environment},
  };
  habits.at(name)();
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "habits: %s\n", error.what());
  return 1;
}

}  // namespace
}  // namespace verbena::test
// NOLINTEND(concurrency-mt-unsafe,bugprone-signal-handler)

int main(int argc, char** argv) { return verbena::test::run(argc == 2 ? argv[1] : ""); }

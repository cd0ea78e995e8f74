// Measures the time and memory of each case, at full size and at a tenth of that. It runs under
// `verbena run`.
//
// Each case runs in its own process, and checks that its data has arrived. The memory figure is
// what verbena adds to the proportional set size (PSS), so a shared ring is counted once and the
// program's buffers are not counted.

#include <fmt/format.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <fstream>
#include <functional>

#include "support/loopback.hpp"

namespace verbena::test {
namespace {

using Clock = std::chrono::steady_clock;

struct Cost {
  double seconds = 0;
  double bytes = 0;
};

void expect(bool condition, const char* what) {
  if (!condition) throw std::runtime_error{what};
}

class Meter {
 public:
  Cost read() const {
    const std::chrono::duration<double> time = Clock::now() - start_;
    return {time.count(), memory() - memory_};
  }

 private:
  static double memory() {
    std::ifstream file{"/proc/self/smaps_rollup"};
    double kibibytes = 0;
    double sum = 0;
    for (std::string word; file >> word;)
      if ((word == "Pss_Anon:" || word == "Pss_Shmem:") && file >> kibibytes)
        sum += kibibytes * 1024;
    return sum;
  }

  const double memory_ = memory();
  const Clock::time_point start_ = Clock::now();
};

// Returns a zeroed T in memory that is shared with forked children.
template <class T>
T& shared() {
  void* memory =
      mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  expect(memory != MAP_FAILED, "mmap has failed");
  return *new (memory) T{};
}

void in_children(std::size_t count, const std::function<void(std::size_t)>& body) {
  (void)std::fflush(stdout);
  for (std::size_t index = 0; index < count; ++index) {
    const pid_t child = fork();
    expect(child >= 0, "fork has failed");
    if (child != 0) continue;
    alarm(120);  // Ends this child if it hangs, waiting for another that has failed.
    body(index);
    std::_Exit(0);
  }
  for (int status = 0; wait(&status) > 0;) expect(status == 0, "a process has failed");
}

struct Device : OpenDevice {
  Owned<ibv_qp> create_qp() const {
    ibv_qp_init_attr_ex request = qp_request(pd.get(), cq.get());
    request.cap = {16, 16, 1, 1};
    return test::create_qp(request);
  }

  static void connect(ibv_qp* qp, const Address& peer) {
    ibv_qp_attr attr = connection_to(peer);
    attr.path_mtu = IBV_MTU_4096;
    test::connect(qp, attr);
  }

  static void post(ibv_qp* qp, Request request) {
    ibv_send_wr* bad = nullptr;
    check(ibv_post_send(qp, request.get(), &bad), "ibv_post_send");
  }

  void await(std::size_t count) const {
    while (count-- > 0)
      expect(next_completion(cq.get()).status == IBV_WC_SUCCESS, "a request has failed");
  }

  Owned<ibv_cq> cq = own(ibv_create_cq(context.get(), 256, nullptr, nullptr, 0), "ibv_create_cq");
};

// Each QP fills both of its queues before it idles.
Cost connected_qps(std::size_t count) {
  const Device device;
  const Region memory{device.pd.get(), 128};
  std::vector<Owned<ibv_qp>> qps(count);
  const Meter meter;
  for (auto& qp : qps) qp = device.create_qp();
  for (std::size_t i = 0; i < count; ++i)
    Device::connect(qps[i].get(), address_of(qps[i ^ 1].get()));
  for (std::size_t i = 0; i < count; ++i) {
    for (int message = 0; message < 16; ++message) {
      ibv_sge sge = memory.sge(64, 64);
      ibv_recv_wr receive{0, nullptr, &sge, 1};
      ibv_recv_wr* bad = nullptr;
      check(ibv_post_recv(qps[i ^ 1].get(), &receive, &bad), "ibv_post_recv");
      Device::post(qps[i].get(), send(memory.sge(0, 64)));
    }
    device.await(32);
  }
  return meter.read();
}

// Registers `count` MRs, and WRITEs to each of them.
Cost regions(std::size_t count) {
  const Device device;
  const Owned<ibv_qp> qp = device.create_qp();
  Device::connect(qp.get(), address_of(qp.get()));
  Region source{device.pd.get(), 1};
  source.bytes[0] = 1;
  Image targets(count);
  std::vector<Owned<ibv_mr>> mrs(count);
  const Meter meter;
  for (std::size_t i = 0; i < count; ++i)
    mrs[i] = own(ibv_reg_mr(device.pd.get(), &targets[i], 1, all_access), "ibv_reg_mr");
  for (const auto& mr : mrs) {
    Device::post(qp.get(),
                 write(source.sge(0, 1), {reinterpret_cast<std::uintptr_t>(mr->addr), mr->rkey}));
    device.await(1);
  }
  expect(targets == Image(count, 1), "a WRITE has not landed");
  return meter.read();
}

Cost one_message(std::size_t size) {
  const Device device;
  const Owned<ibv_qp> qp = device.create_qp();
  Device::connect(qp.get(), address_of(qp.get()));
  Region from{device.pd.get(), size};
  const Region to{device.pd.get(), size};
  for (std::size_t at = 0; at < size; at += 251) from.bytes[at] = static_cast<std::uint8_t>(at);
  const Meter meter;
  Device::post(qp.get(), write(from.sge(0, size), {to.address(), to.mr->rkey}));
  device.await(1);
  const Cost cost = meter.read();
  expect(from.bytes == to.bytes, "the message has not arrived intact");
  return cost;
}

// Each process connects to every other, and WRITEs a byte to it.
Cost all_to_all(std::size_t count) {
  constexpr std::size_t most = 64;
  struct Board {
    pthread_barrier_t barrier{};
    std::array<std::array<Address, most>, most> addresses{};
    std::array<Remote, most> memory;
    std::array<Cost, most> costs;
  };
  auto& board = shared<Board>();
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&board.barrier, &attributes, static_cast<unsigned>(count));

  in_children(count, [&](std::size_t us) {
    const auto meet = [&] { pthread_barrier_wait(&board.barrier); };
    const auto for_each_peer = [&](auto step) {
      for (std::size_t peer = 0; peer < count; ++peer)
        if (peer != us) step(peer);
      meet();
    };
    const Device device;
    Region memory{device.pd.get(), count};
    memory.bytes[us] = 1;
    board.memory.at(us) = {memory.address(), memory.mr->rkey};
    std::vector<Owned<ibv_qp>> qps(count);
    meet();

    const Meter meter;
    for_each_peer([&](auto peer) {
      qps[peer] = device.create_qp();
      board.addresses.at(us).at(peer) = address_of(qps[peer].get());
    });
    for_each_peer(
        [&](auto peer) { Device::connect(qps[peer].get(), board.addresses.at(peer).at(us)); });
    for_each_peer([&](auto peer) {
      const auto [address, rkey] = board.memory.at(peer);
      Device::post(qps[peer].get(), write(memory.sge(us, 1), {address + us, rkey}));
    });
    device.await(count - 1);
    meet();
    board.costs.at(us) = meter.read();
    expect(memory.bytes == Image(count, 1), "a WRITE has not landed");
    meet();
  });

  Cost total;
  for (const Cost& one : board.costs)
    total = {std::max(total.seconds, one.seconds), total.bytes + one.bytes};
  return total;
}

// Runs `measure` at both `sizes`. `units` is the amount of work at each size, such as the number of
// connections.
void compare(const char* name, Cost (*measure)(std::size_t), std::array<std::size_t, 2> sizes,
             std::array<std::size_t, 2> units) {
  auto& costs = shared<std::array<Cost, 2>>();
  for (std::size_t i = 0; i < 2; ++i) {
    in_children(1, [&](std::size_t) { costs.at(i) = measure(sizes.at(i)); });
    const auto [seconds, bytes] = costs.at(i);
    fmt::print("{:<18} {:>10} {:>9.3f} {:>9.1f} {:>11.1f}", name, sizes.at(i), seconds,
               bytes / (1 << 20), bytes / static_cast<double>(units.at(i)));
    if (i == 1)
      fmt::print(" {:>6.1f} {:>6.1f} {:>6.1f}",
                 static_cast<double>(units[1]) / static_cast<double>(units[0]),
                 seconds / costs[0].seconds, bytes / costs[0].bytes);
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace verbena::test

int main() try {
  using namespace verbena::test;
  fmt::print("{:>83}\n{:<18} {:>10} {:>9} {:>9} {:>11} {:>6} {:>6} {:>6}\n", "growth of the", "",
             "size", "seconds", "MiB", "bytes each", "size", "time", "memory");
  compare("connected QPs", connected_qps, {1638, 16384}, {1638, 16384});
  compare("MRs", regions, {100'000, 1'000'000}, {100'000, 1'000'000});
  // The work of all-to-all is its number of connections. 21 processes have a tenth as many as 64.
  compare("processes", all_to_all, {21, 64}, {21 * 20 / 2, 64 * 63 / 2});
  compare("bytes of a message", one_message, {(1UL << 31) / 10, 1UL << 31},
          {(1UL << 31) / 10, 1UL << 31});
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "scale: %s\n", error.what());
  return 1;
}

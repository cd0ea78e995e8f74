// threads COUNT
//
// Prints how many million WRITEs a second COUNT threads complete. Each thread has its own pair of
// QPs and its own CQ.

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <chrono>
#include <list>
#include <thread>

#include "support/loopback.hpp"

namespace verbena::test {
namespace {

using namespace std::chrono_literals;

struct Worker {
  static constexpr int depth = 32;

  explicit Worker(ibv_pd* pd) : end{pd}, target{create_qp(qp_request(pd, end.cq.get()))} {
    connect(end.qp.get(), connection_to(address_of(target.get())));
    connect(target.get(), connection_to(address_of(end.qp.get())));
  }

  std::uint64_t run(const std::stop_token& stop) const {
    Request request = write(end.memory.sge(0, 64), end.remote(4096));
    std::array<ibv_wc, depth> completions{};
    std::uint64_t completed = 0;
    for (std::uint64_t posted = 0; !stop.stop_requested();) {
      for (ibv_send_wr* bad = nullptr; posted - completed < depth; ++posted)
        check(ibv_post_send(end.qp.get(), request.get(), &bad), "ibv_post_send");
      const int count = ibv_poll_cq(end.cq.get(), depth, completions.data());
      if (count < 0 || (count > 0 && completions.at(count - 1).status != IBV_WC_SUCCESS))
        fail(EIO, "WRITE");
      completed += count;
    }
    return completed;
  }

  End end;
  Owned<ibv_qp> target;
};

double millions_a_second(int count) {
  const OpenDevice device;
  std::list<Worker> workers;
  for (int i = 0; i < count; ++i) workers.emplace_back(device.pd.get());

  std::atomic<std::uint64_t> completed = 0;
  const auto start = std::chrono::steady_clock::now();
  {
    std::list<std::jthread> threads;
    for (const Worker& worker : workers)
      threads.emplace_back([&](const std::stop_token& stop) { completed += worker.run(stop); });
    std::this_thread::sleep_for(1s);
  }
  const std::chrono::duration<double, std::micro> elapsed =
      std::chrono::steady_clock::now() - start;
  return static_cast<double>(completed) / elapsed.count();
}

}  // namespace
}  // namespace verbena::test

int main(int argc, char** argv) try {
  fmt::print("{}\n", verbena::test::millions_a_second(argc == 2 ? std::stoi(argv[1]) : 1));
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "threads: %s\n", error.what());
  return 1;
}

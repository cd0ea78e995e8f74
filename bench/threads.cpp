// threads COUNT [SINK]
//
// Prints how many million WRITEs a second COUNT threads complete. Each thread has its own pair of
// QPs and its own CQ. With the IPv4 address of a SINK, each thread instead sends it UC WRITEs of 64
// KiB, and the figure is in Gbit/s.

#include <arpa/inet.h>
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

  Worker(ibv_pd* pd, const Address& sink) : end{pd, 256, IBV_QPT_UC}, size{64 << 10} {
    connect(end.qp.get(), connection_to(sink));
  }

  std::uint64_t run(const std::stop_token& stop) const {
    Request request = write(end.memory.sge(0, size), end.remote(4096));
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
  std::size_t size = 64;
};

Address qp_at(const char* host) {
  Address address{.qpn = 0x100};
  if (inet_pton(AF_INET6, fmt::format("::ffff:{}", host).c_str(), &address.gid) != 1)
    fail(EINVAL, "the sink's address");
  return address;
}

double measure(int count, const char* sink) {
  const OpenDevice device;
  std::list<Worker> workers;
  for (int i = 0; i < count; ++i)
    sink ? workers.emplace_back(device.pd.get(), qp_at(sink))
         : workers.emplace_back(device.pd.get());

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
  const double millions = static_cast<double>(completed) / elapsed.count();
  return sink ? millions * 8e-3 * static_cast<double>(workers.front().size) : millions;
}

}  // namespace
}  // namespace verbena::test

int main(int argc, char** argv) try {
  fmt::print("{}\n", verbena::test::measure(argc > 1 ? std::stoi(argv[1]) : 1,
                                            argc > 2 ? argv[2] : nullptr));
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "threads: %s\n", error.what());
  return 1;
}

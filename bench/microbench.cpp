// What each step of the data path costs. It runs under `verbena run`.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/pooled.hpp"
#include "support/loopback.hpp"
#include "wire/icrc.hpp"
#include "wire/packet.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): glibc chose the name.
extern "C" void __libc_free(void* block);

namespace verbena {
namespace {

using benchmark::DoNotOptimize, benchmark::State;

struct PoolOfOne {
  PoolOfOne() {
    auto reservation = pool.reserve();
    reservation.construct();
    handle = std::move(reservation).publish().handle();
  }

  Pool<int> pool{1};
  Handle<int> handle;
};

void pool_lookup(State& state) {
  static PoolOfOne shared;
  for ([[maybe_unused]] auto step : state) DoNotOptimize(shared.pool.find(shared.handle).get());
}
BENCHMARK(pool_lookup)->Threads(1)->Threads(2);

void pool_lookup_cached(State& state) {
  static PoolOfOne shared;
  RefCache<int> cache;
  std::uint32_t name = 1;
  for ([[maybe_unused]] auto step : state) {
    DoNotOptimize(name);
    DoNotOptimize(cache.find(name, [] { return shared.pool.find(shared.handle); }));
  }
}
BENCHMARK(pool_lookup_cached)->Threads(1)->Threads(2);

void icrc(State& state) {
  const wire::Gid address = wire::Gid::parse("198.18.0.1").value();
  const wire::Envelope envelope{{address, address}};
  std::vector<std::byte> payload(wire::bth_size + state.range() + wire::icrc_size);
  for ([[maybe_unused]] auto step : state) write_icrc(envelope, payload);
  state.SetBytesProcessed(state.iterations() * state.range());
}
BENCHMARK(icrc)->Arg(64)->Arg(4096);

// What a sender on a network link does with each byte. The other way copies first.
template <bool is_one_pass>
void copy_and_icrc(State& state) {
  const std::vector<std::byte> data(state.range());
  std::vector<std::byte> payload(wire::bth_size + data.size() + wire::icrc_size);
  const MutableBytes place = MutableBytes{payload}.subspan(wire::bth_size, data.size());
  for ([[maybe_unused]] auto step : state) {
    wire::PendingIcrc pending{{}, payload};
    if (is_one_pass)
      pending.copy_data(place, data.data());
    else
      std::ranges::copy(data, place.begin());
    pending.write();
  }
}
BENCHMARK(copy_and_icrc<false>)->Arg(1024)->Arg(4096);
BENCHMARK(copy_and_icrc<true>)->Arg(1024)->Arg(4096);

constexpr wire::Headers small_write{.bth = {.opcode = wire::Opcode::rc_write_only},
                                    .reth = {.length = 64}};

void packet_build(State& state) {
  std::vector<std::byte> buffer(packet_size(small_write.bth.opcode, 64));
  for ([[maybe_unused]] auto step : state) DoNotOptimize(build(small_write, 64, buffer.data()));
}
BENCHMARK(packet_build);

void packet_parse(State& state) {
  std::vector<std::byte> buffer(packet_size(small_write.bth.opcode, 64));
  build(small_write, 64, buffer.data());
  wire::Packet packet;
  for ([[maybe_unused]] auto step : state) DoNotOptimize(parse(buffer, packet));
}
BENCHMARK(packet_parse);

// One thread runs both ends of a WRITE, through libibverbs and the shared-memory link.
void post_to_completion(State& state) {
  const test::OpenDevice device;
  const test::End end{device.pd.get()};
  test::connect(end.qp.get(), test::connection_to(test::address_of(end.qp.get())));
  test::Request request = write(end.memory.sge(0, state.range()), end.remote(32 << 10));
  for ([[maybe_unused]] auto step : state) {
    ibv_send_wr* bad = nullptr;
    test::check(ibv_post_send(end.qp.get(), request.get(), &bad), "ibv_post_send");
    if (end.completion().status != IBV_WC_SUCCESS) test::fail(EIO, "WRITE");
  }
}
BENCHMARK(post_to_completion)->Arg(8)->Arg(4096);

// Compares the shim's `free` with glibc's own, while a block of the same heap is registered.
template <bool is_watched>
void malloc_and_free(State& state) {
  const test::OpenDevice device;
  const test::Region registered{device.pd.get(), 4096};
  static void* volatile block = nullptr;
  for ([[maybe_unused]] auto step : state) {
    block = std::malloc(state.range());
    is_watched ? std::free(block) : __libc_free(block);
  }
}
BENCHMARK(malloc_and_free<false>)->Arg(64)->Arg(4096);
BENCHMARK(malloc_and_free<true>)->Arg(64)->Arg(4096);

}  // namespace
}  // namespace verbena

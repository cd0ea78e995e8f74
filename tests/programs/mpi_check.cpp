// Runs point-to-point, collective and one-sided operations, and checks every result. It uses only
// MPI.

#include <mpi.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <vector>

namespace {

using Words = std::vector<std::uint32_t>;

struct World {
  int rank = 0;
  int size = 0;
};

// Returns contents that differ for each pair of ranks, and at each position in the message.
Words message(int from, int to, int count) {
  Words words(count);
  for (int i = 0; i < count; ++i) words[i] = 2654435761U * (i + 1) + 65599U * from + 31U * to;
  return words;
}

void expect(bool is_right, const char* step, int count) {
  if (is_right) return;
  (void)std::fprintf(stderr, "%s of %d words gave a wrong result\n", step, count);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

void point_to_point(World world, int count) {
  for (int distance = 1; distance < world.size; ++distance) {
    const int to = (world.rank + distance) % world.size;
    const int from = (world.rank + world.size - distance) % world.size;
    Words received(count);
    MPI_Sendrecv(message(world.rank, to, count).data(), count, MPI_UINT32_T, to, 0, received.data(),
                 count, MPI_UINT32_T, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect(received == message(from, world.rank, count), "point-to-point", count);
  }
}

void all_to_all(World world, int count) {
  Words sent;
  Words wanted;
  for (int other = 0; other < world.size; ++other) {
    for (const std::uint32_t word : message(world.rank, other, count)) sent.push_back(word);
    for (const std::uint32_t word : message(other, world.rank, count)) wanted.push_back(word);
  }
  Words received(sent.size());
  MPI_Alltoall(sent.data(), count, MPI_UINT32_T, received.data(), count, MPI_UINT32_T,
               MPI_COMM_WORLD);
  expect(received == wanted, "all-to-all", count);
}

void all_reduce(World world, int count) {
  Words wanted(count);
  for (int rank = 0; rank < world.size; ++rank)
    for (int i = 0; const std::uint32_t word : message(rank, 0, count)) wanted[i++] += word;
  Words sums(count);
  MPI_Allreduce(message(world.rank, 0, count).data(), sums.data(), count, MPI_UINT32_T, MPI_SUM,
                MPI_COMM_WORLD);
  expect(sums == wanted, "all-reduce", count);
}

// Each rank puts a message into the next one's window, and gets it back.
void put_and_get(World world, int count) {
  const int next = (world.rank + 1) % world.size;
  const int previous = (world.rank + world.size - 1) % world.size;
  const Words sent = message(world.rank, next, count);
  Words exposed(count);
  Words fetched(count);
  MPI_Win window{};
  MPI_Win_create(exposed.data(), static_cast<MPI_Aint>(count * sizeof sent[0]), sizeof sent[0],
                 MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Put(sent.data(), count, MPI_UINT32_T, next, 0, count, MPI_UINT32_T, window);
  MPI_Win_fence(0, window);
  MPI_Get(fetched.data(), count, MPI_UINT32_T, next, 0, count, MPI_UINT32_T, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
  expect(exposed == message(previous, world.rank, count), "put", count);
  expect(fetched == sent, "get", count);
}

// All ranks draw tickets from a counter of rank 0, and no ticket may be drawn twice.
void fetch_and_add(World world, int count) {
  std::vector<std::int64_t> counter(1);
  MPI_Win window{};
  MPI_Win_create(counter.data(), sizeof counter[0], sizeof counter[0], MPI_INFO_NULL,
                 MPI_COMM_WORLD, &window);
  std::vector<std::int64_t> tickets(count);
  for (std::int64_t& ticket : tickets) {
    const std::int64_t one = 1;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, window);
    MPI_Win_unlock(0, window);
  }
  std::vector<std::int64_t> all(tickets.size() * world.size);
  MPI_Allgather(tickets.data(), count, MPI_INT64_T, all.data(), count, MPI_INT64_T, MPI_COMM_WORLD);
  MPI_Win_free(&window);
  std::sort(all.begin(), all.end());
  for (std::int64_t wanted = 0; const std::int64_t ticket : all)
    expect(ticket == wanted++, "fetch and add", count);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  World world;
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.size);
  // These sizes cover inline data, the eager protocol and the rendezvous protocol.
  for (const int count : {1, 1'000, 10'000, 100'000}) {
    point_to_point(world, count);
    all_to_all(world, count);
    all_reduce(world, count);
    put_and_get(world, count);
  }
  fetch_and_add(world, 20);
  MPI_Barrier(MPI_COMM_WORLD);
  if (world.rank == 0) std::printf("%d ranks agree\n", world.size);
  MPI_Finalize();
}

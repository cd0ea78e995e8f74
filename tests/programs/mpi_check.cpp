// Runs point-to-point, all-to-all and all-reduce, and checks every result. It uses only MPI.

#include <fmt/core.h>
#include <mpi.h>

#include <cstdint>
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
  fmt::print(stderr, "{} of {} words gave a wrong result\n", step, count);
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
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (world.rank == 0) fmt::print("{} ranks agree\n", world.size);
  MPI_Finalize();
}

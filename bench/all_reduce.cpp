// Prints the mean time of an MPI all-reduce of one word, in microseconds, and checks each sum.

#include <fmt/core.h>
#include <mpi.h>

namespace {

// Returns how long a round has taken on average, in seconds.
double run_rounds(int rounds) {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (int round = 0; round < rounds; ++round) {
    int sum = 0;
    MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (sum != round * ranks) MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return (MPI_Wtime() - start) / rounds;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  run_rounds(100);  // Warms up, so that the ranks are connected before the timing starts.
  const double seconds = run_rounds(5000);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) fmt::print("{:.1f}\n", seconds * 1e6);
  MPI_Finalize();
}

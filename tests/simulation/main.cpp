// The command line of both simulators.
//
//   simulate COUNT        runs seeds 1 to COUNT, which together must reach every rare branch
//   simulate --seed N     runs one seed, and prints its steps

#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>

#include "simulation/chance.hpp"
#include "simulation/play.hpp"

namespace verbena::simulation {

void fail(std::uint64_t seed, std::string_view reason) {
  (void)std::fflush(stdout);
  fmt::print(stderr, "seed {} fails: {}\nreplay it with: ./dev simulate --seed {}\n", seed, reason,
             seed);
  std::_Exit(1);
}

namespace {

std::uint64_t current_seed = 0;

void on_crash(int /*signal*/) {
  std::array<char, 64> line{};
  const auto end = fmt::format_to_n(line.data(), line.size(), "seed {} crashes\n", current_seed);
  if (write(STDERR_FILENO, line.data(), end.size) != 0) std::_Exit(1);
}

void play_many(std::uint64_t count) {
  Tally tally;
  Tally of_replays;
  for (current_seed = 1; current_seed <= count; ++current_seed) {
    const std::uint64_t digest = play(current_seed, tally, false);
    expect(current_seed % 16 != 0 || play(current_seed, of_replays, false) == digest,
           "seed {} does not replay exactly", current_seed);
  }
  for (const auto& [what, times] : tally) fmt::print("{:>12}  {}\n", times, what);
  for (const auto& [what, times] : tally) expect(times != 0, "no seed has reached: {}", what);
  fmt::print("{} seeds passed\n", count);
}

std::uint64_t number_in(const std::string& word) {
  std::uint64_t number = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, number);
  expect(error == std::errc{} && stop == end && number != 0, "{:?} is not a number from 1 up",
         word);
  return number;
}

}  // namespace
}  // namespace verbena::simulation

int main(int argc, char** argv) try {
  using namespace verbena::simulation;
  const std::vector<std::string> words{argv + 1, argv + argc};
  for (const int signal : {SIGSEGV, SIGABRT, SIGFPE}) (void)std::signal(signal, on_crash);
  if (words.size() == 2 && words[0] == "--seed") {
    Tally tally;
    fmt::print("passed, with digest {:016x}\n",
               play(current_seed = number_in(words[1]), tally, true));
  } else {
    expect(words.size() == 1, "give a count of seeds, or --seed N");
    play_many(number_in(words[0]));
  }
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "simulate: %s\n", error.what());
  return 1;
}

#include <CLI/CLI.hpp>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "lessons/catalogue.hpp"
#include "os/fd.hpp"
#include "os/log.hpp"
#include "timeline.hpp"

namespace verbena::lab {
namespace {

constexpr int surprised = 1;
constexpr int misused = 125;
constexpr unsigned twin_preemptions = 2;

// Silences stderr, where the engine would log each of the hundreds of injected failures.
class QuietStderr {
 public:
  QuietStderr() { dup2(os::Fd{open("/dev/null", O_WRONLY)}.get(), STDERR_FILENO); }
  QuietStderr(const QuietStderr&) = delete;
  ~QuietStderr() { dup2(saved_.get(), STDERR_FILENO); }

 private:
  const os::Fd saved_{dup(STDERR_FILENO)};
};

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void show(const Lesson& lesson, const explorer::Failure& failure, bool is_shipped) {
  fmt::print("\n{}\n  {}: {}.\n  Again: verbena lab {} {}--replay {}\n\n", timeline_of(failure),
             name_of(failure.kind), failure.detail, lesson.name, is_shipped ? "--shipped " : "",
             to_string(failure.schedule));
}

// True if the twin fails as it should, and the shipped code does not.
bool teach(const Lesson& lesson, std::optional<unsigned> preemptions) {
  const QuietStderr quiet;
  fmt::print("== {}: {}.\nSeen in: {}.\nRule {}: {}.\n\n", lesson.name, lesson.mistake,
             lesson.seen_in, lesson.rule, text_of_rule(lesson.rule));

  const explorer::Result twin = explorer::explore(lesson.twin, twin_preemptions);
  const bool fails_as_expected = twin.failure && twin.failure->kind == lesson.twin_fails_with;
  if (!fails_as_expected)
    fmt::print("SURPRISE: the twin shows no {}.\n", name_of(lesson.twin_fails_with));
  if (twin.failure) {
    fmt::print("The broken twin fails. This is the shortest failure in {} tried:\n",
               counted(twin.schedules, "schedule"));
    show(lesson, *twin.failure, false);
  }
  (void)std::fflush(stdout);

  const unsigned bound = preemptions.value_or(lesson.preemptions);
  const explorer::Result shipped = explorer::explore(lesson.shipped, bound);
  if (shipped.failure) {
    fmt::print("SURPRISE: the shipped code fails.\n");
    show(lesson, *shipped.failure, true);
  } else {
    fmt::print("The shipped code passes {}: all with up to {}.\n\n",
               counted(shipped.schedules, "schedule"), counted(bound, "pre-emption"));
  }
  return fails_as_expected && !shipped.failure;
}

const Lesson& find_lesson(const std::string& typed) {
  std::string name = CLI::detail::to_lower(typed);
  std::ranges::replace(name, '_', '-');
  const auto found = std::ranges::find(lessons(), name, &Lesson::name);
  if (found == lessons().end())
    throw Error{EINVAL, "no lesson is named {:?}; `verbena lab` lists them", typed};
  return *found;
}

int replay(const Lesson& lesson, bool is_shipped, const std::string& schedule) {
  const auto failure = explorer::replay(is_shipped ? lesson.shipped : lesson.twin,
                                        explorer::parse_schedule(schedule));
  if (failure)
    show(lesson, *failure, is_shipped);
  else
    fmt::print("That schedule passes.\n");
  return failure && is_shipped ? surprised : 0;
}

int run(int argc, char** argv) {
  std::string name;
  std::string schedule;
  std::optional<unsigned> preemptions;
  bool wants_all = false;
  bool is_shipped = false;
  CLI::App app{"Runs a broken twin until it fails, and then the shipped code.", "verbena lab"};
  auto* lesson = app.add_option("LESSON", name, "The lesson to run; omit it to list them");
  app.add_flag("--all", wants_all, "Run every lesson")->excludes(lesson);
  app.add_option("--preemptions", preemptions, "The pre-emption bound for the shipped code")
      ->check(CLI::Range(0, 9));
  auto* replays =
      app.add_option("--replay", schedule, "Run one schedule of the twin")->needs(lesson);
  app.add_flag("--shipped", is_shipped, "Replay on the shipped code, not the twin")->needs(replays);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return 0;
  } catch (const CLI::ParseError& error) {
    throw Error{EINVAL, "{}; see `verbena lab --help`", error.what()};
  }

  if (*replays) return replay(find_lesson(name), is_shipped, schedule);
  if (*lesson) return teach(find_lesson(name), preemptions) ? 0 : surprised;
  if (!wants_all) {
    for (const Lesson& one : lessons())
      fmt::print("{:15} rule {:<2}  {}\n", one.name, one.rule, one.mistake);
    return 0;
  }
  const auto surprises =
      std::ranges::count_if(lessons(), [&](const Lesson& one) { return !teach(one, preemptions); });
  fmt::print("{}, {}.\n", counted(lessons().size(), "lesson"), counted(surprises, "surprise"));
  return surprises == 0 ? 0 : surprised;
}

}  // namespace
}  // namespace verbena::lab

int main(int argc, char** argv) {
  try {
    return verbena::lab::run(argc, argv);
  } catch (const std::exception& error) {
    verbena::os::log(error.what());
    return verbena::lab::misused;
  }
}

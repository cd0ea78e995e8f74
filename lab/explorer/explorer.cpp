#include "explorer/explorer.hpp"

#include <array>
#include <sstream>

#include "base/error.hpp"
#include "explorer/run.hpp"

namespace verbena::explorer {
namespace {

// A depth-first search over schedules. Each run reports the decisions that came after its
// schedule's last departure. Adding a departure at one of those decisions gives a new schedule, and
// no schedule is reached twice.
class Search {
 public:
  Search(const Scenario& scenario, unsigned bound) : scenario_{scenario}, bound_{bound} {}

  Result run() {
    visit({}, 0);
    return result_;
  }

 private:
  void visit(const Schedule& schedule, unsigned preemptions) {
    const Run::Outcome outcome = Run::perform(scenario_, schedule, false);
    ++result_.schedules;
    if (outcome.failure) keep_if_shorter(*outcome.failure, preemptions);
    for (const auto& [departure, preempts] : outcome.alternatives) {
      if (preemptions + (preempts ? 1 : 0) > bound_) continue;
      Schedule next = schedule;
      next.push_back(departure);
      visit(next, preemptions + (preempts ? 1 : 0));
    }
  }

  // The failure is replayed, as only a replay records its steps.
  void keep_if_shorter(const Failure& found, unsigned preemptions) {
    const auto cost = [](const Failure& one) {
      return std::pair{one.preemptions, one.steps.size()};
    };
    Failure failure =
        replay(scenario_, found.schedule)
            .value_or(
                Failure{.kind = Failure::Kind::wrong_result,
                        .detail = fmt::format(
                            "the scenario is not deterministic. It failed only once, with {}: {}",
                            name_of(found.kind), found.detail)});
    if (!result_.failure || cost(failure) < cost(*result_.failure))
      result_.failure = std::move(failure);
    bound_ = preemptions;
  }

  const Scenario& scenario_;
  unsigned bound_;
  Result result_;
};

}  // namespace

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const auto [decision, option] : schedule)
    text += fmt::format("{}{}:{}", text.empty() ? "" : ",", decision, option);
  return text.empty() ? "-" : text;
}

Schedule parse_schedule(std::string_view text) {
  Schedule schedule;
  if (text == "-") return schedule;
  std::istringstream in{std::string{text}};
  for (char separator = ','; separator == ',';) {
    Departure one;
    char colon = 0;
    if (!(in >> one.decision >> colon >> one.option) || colon != ':') break;
    if (!schedule.empty() && one.decision <= schedule.back().decision) break;
    schedule.push_back(one);
    if (!(in >> separator)) return schedule;
  }
  throw Error{EINVAL, "{:?} is not a schedule; copy one that the lab has printed", text};
}

std::string_view name_of(Failure::Kind kind) {
  constexpr std::array names{"use after free", "double release", "heap overrun", "crash",
                             "leak",           "lost wake-up",   "deadlock",     "wrong result"};
  return names.at(static_cast<std::size_t>(kind));
}

Result explore(const Scenario& scenario, unsigned max_preemptions) {
  return Search{scenario, max_preemptions}.run();
}

std::optional<Failure> replay(const Scenario& scenario, const Schedule& schedule) {
  return Run::perform(scenario, schedule, true).failure;
}

}  // namespace verbena::explorer

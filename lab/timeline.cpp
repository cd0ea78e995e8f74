#include "timeline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace verbena::lab {

std::string timeline_of(const explorer::Failure& failure) {
  std::map<std::uint32_t, std::size_t> widths;  // The column width of each thread that took a step.
  for (const explorer::Step& step : failure.steps)
    widths[step.thread] =
        std::max({widths[step.thread], step.text.size(), failure.threads[step.thread].size()});

  std::string text;
  const auto add_row = [&](const std::string& count, const auto& cell) {
    text += fmt::format("  {:>4}", count);
    for (const auto& [thread, width] : widths) text += fmt::format(" | {:{}}", cell(thread), width);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  };
  add_row("refs", [&](std::uint32_t thread) { return failure.threads[thread]; });
  add_row("----", [&](std::uint32_t thread) { return std::string(widths[thread], '-'); });
  for (const explorer::Step& step : failure.steps)
    add_row(step.count ? std::to_string(*step.count) : "",
            [&](std::uint32_t thread) { return thread == step.thread ? step.text : ""; });
  return text;
}

}  // namespace verbena::lab

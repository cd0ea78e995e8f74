#pragma once

#include <span>
#include <string_view>

#include "explorer/explorer.hpp"

namespace verbena::lab {

struct Lesson {  // NOLINT(*.Padding): its fields are in the order in which they are read.
  std::string_view name;
  unsigned rule = 0;  // Its number in docs/lifetimes.md.
  std::string_view mistake;
  std::string_view seen_in;

  void (*twin)() = nullptr;
  explorer::Failure::Kind twin_fails_with{};
  void (*shipped)() = nullptr;
  // The bound for the shipped code. It is as high as it can be while the whole lab runs in seconds.
  unsigned preemptions = 1;
};

std::span<const Lesson> lessons();
std::string_view text_of_rule(unsigned rule);

}  // namespace verbena::lab

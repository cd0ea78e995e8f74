#pragma once

#include <string>
#include <string_view>

#include "sysfs/tree.hpp"

namespace verbena::provider::sysfs {

// Where a path leads.
struct Resolved {
  // Without links, "." or "..", as far as it exists.
  std::string path;
  Node node;  // It has no type unless the tree has this path.
  // The call is for the kernel, which has this path or else will say why not.
  bool is_real = false;
  int error = 0;  // Set if the path is wrong within our own folders.
};

// Resolves an absolute path as the kernel would if it had the tree. `follows` says whether to
// follow a link at the end.
Resolved resolve(const Node& root, std::string_view path, bool follows);

}  // namespace verbena::provider::sysfs

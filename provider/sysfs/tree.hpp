#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <string>

#include "sysfs/device.hpp"

namespace verbena::provider::sysfs {

// A file, link, device node or folder that exists in no file system.
struct Node {
  using Entries = std::map<std::string, Node, std::less<>>;

  mode_t type = 0;
  std::function<std::string()> text;  // A file's contents, or a link's target.
  std::function<Entries()> entries;
  // The kernel may have this folder too, and its entries are then shown beside ours.
  bool is_shared = false;
};

// Returns "/", which leads to our entries in /sys and /dev. A folder's entries are made only when
// they are asked for, so `source` must outlive the nodes.
Node root_of(const Source& source);

}  // namespace verbena::provider::sysfs

#pragma once

#include <string>

#include "shim/hooks.hpp"
#include "sysfs/resolve.hpp"

// Does for the sysfs tree what the kernel does for a file system. The functions implement the
// shim::Hooks of the same names. A wrong path is not logged, as programs probe many: they return -1
// and set errno.

namespace verbena::provider::files {

sysfs::Resolved resolve(std::string_view path, bool follows);
ino_t inode_of(std::string_view path);

int look_up(const char* path, bool follows, shim::Place& place);
int open(const char* path, int flags);
void refresh(int fd, const char* path);

}  // namespace verbena::provider::files

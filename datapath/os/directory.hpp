#pragma once

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace verbena::os {

// Calls `visit` for each entry that the kernel has in an open folder, which the shim's readdir
// would add to. The shim uses this too, so it allocates nothing, and depends only on libc.
template <class Visit>
void for_each_entry(int folder, Visit visit) {
  alignas(dirent64) std::array<char, 1024> entries{};
  for (long size = 0;
       (size = syscall(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[at]);
      visit(entry);
      at += entry.d_reclen;
    }
  }
}

}  // namespace verbena::os
